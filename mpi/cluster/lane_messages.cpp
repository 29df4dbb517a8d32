#include "cluster/lane_messages.hpp"

#include <algorithm>
#include <cstring>

#include "base/diagnostics.hpp"
#include "net/mpi_lifetime.hpp"

namespace sidus::detail {
namespace {

/// Every MPI has these tags.
constexpr int most_tags = 32768;
/// A failure's text is cut here. No value is larger.
constexpr std::size_t most_content_bytes = mailbox::most_bytes - 1;
constexpr unsigned polls_between_probes = 256;

/// Calls `copy(element, packed, bytes)` for each run of a handle's host buffer.
template <class Copy>
void for_each_run(const data& target, const binding& buffer, std::byte* packed, Copy copy) {
  const layout& shape = target.shape;
  for (std::size_t run = 0; run != shape.run_count(); ++run, packed += shape.run_bytes())
    copy(static_cast<std::byte*>(buffer.address) + shape.run_offset(run), packed, shape.run_bytes());
}

}  // namespace

lane_messages::message::message(lane_messages& owner, data& target, exchange with, int number)
    : owner_(owner), with_(with), number_(number) {
  access = {&target, with.sending ? mode::read : mode::write};
}

void lane_messages::message::choose_route() {
  if (mailbox* shared = owner_.routes_.mailbox_of(with_, number_)) box_.emplace(*shared);
}

bool lane_messages::message::is_ready() { return box_ ? is_ready_in(*box_) : is_ready_in_mpi(); }

bool lane_messages::message::is_ready_in(mailbox_end& box) {
  if (with_.sending) {
    if (box.has_room()) return true;
  } else if (const std::optional<std::size_t> bytes = box.take(bytes_)) {
    note_passed(*bytes - 1);
    return true;
  }
  // The peer may be waiting, through other ranks, for a message that this rank's MPI has yet to move.
  if (++vain_polls_ % polls_between_probes == 0) {
    const std::lock_guard held(mpi_lock());
    int is_there = 0;
    // A probe that finds a message need not move any other, so this asks for a tag that has no more.
    constexpr int spent_tag = lane_routes::first_free_tag - 1;
    if (!is_paused()) MPI_Iprobe(with_.peer, spent_tag, owner_.ranks_, &is_there, MPI_STATUS_IGNORE);
  }
  return false;
}

bool lane_messages::message::is_ready_in_mpi() {
  if (with_.sending && request_ == MPI_REQUEST_NULL) return true;
  const std::lock_guard held(mpi_lock());
  if (is_paused()) return false;
  if (request_ == MPI_REQUEST_NULL)
    MPI_Irecv(bytes_.data(), static_cast<int>(bytes_.size()), MPI_BYTE, with_.peer, tag(), owner_.ranks_,
              &request_);
  int is_over = 0;
  MPI_Status status;
  MPI_Test(&request_, &is_over, &status);
  if (is_over != 0 && !with_.sending) {
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    note_passed(static_cast<std::size_t>(bytes) - 1);
  }
  return is_over != 0;
}

void lane_messages::message::send(content what, std::size_t bytes) {
  bytes_[0] = static_cast<std::byte>(what);
  note_passed(bytes);
  if (box_) return box_->put({bytes_.data(), 1 + bytes});
  const auto held = enter_mpi();
  MPI_Isend(bytes_.data(), static_cast<int>(1 + bytes), MPI_BYTE, with_.peer, tag(), owner_.ranks_,
            &request_);
}

void lane_messages::message::note_passed(std::size_t content_bytes) {
  length_ = content_bytes;
  ++unreported_messages_;
  unreported_bytes_ += content_bytes;
}

void lane_messages::message::report() {
  message_tallies& both = owner_.runtime_.counts().messages();
  message_tally& traffic = with_.sending ? both.sent : both.received;
  traffic.messages.add(std::exchange(unreported_messages_, 0));
  traffic.bytes.add(std::exchange(unreported_bytes_, 0));
}

void lane_messages::message::carry(const binding& buffer) {
  const data& target = *access.target;
  std::byte* const packed = bytes_.data() + 1;
  if (with_.sending) {
    for_each_run(target, buffer, packed, [](std::byte* elements, std::byte* to, std::size_t bytes) {
      std::memcpy(to, elements, bytes);
    });
    return send(content::value, target.bytes());
  }
  const auto what = static_cast<content>(bytes_[0]);
  if (what != content::value) {
    failure_log::pass_on(
        owner_.runtime_.failures().add_received(std::string(reinterpret_cast<const char*>(packed), length_),
                                                what == content::cancellation ? cancelled_cause() : nullptr));
  }
  if (length_ != target.bytes()) throw error("the ranks disagree on the size of \"" + target.name + "\"");
  for_each_run(target, buffer, packed, [](std::byte* elements, std::byte* from, std::size_t bytes) {
    std::memcpy(elements, from, bytes);
  });
}

void lane_messages::message::fail(const failure& why) {
  if (!with_.sending) return;
  const std::size_t length = std::min(why.message.size(), most_content_bytes);
  std::memcpy(bytes_.data() + 1, why.message.data(), length);
  send(why.is_cancellation() ? content::cancellation : content::failure, length);
}

lane_message* lane_messages::add(data& target, exchange with) {
  const int number = routes_.add(with);
  if (lane_routes::first_free_tag + number >= most_tags || target.bytes() > most_content_bytes)
    return nullptr;
  return &all_.emplace_back(*this, target, with, number);
}

void lane_messages::begin(MPI_Comm ranks) {
  in_use_ = shared_from_this();
  if (has_routes_) return;
  if (std::exchange(ranks_, ranks) == MPI_COMM_NULL) {
    const auto held = enter_mpi();
    routes_.start_meeting(ranks, runtime_.configured().same_host_copies.value_or(true));
  }
  runtime_.waits().until(
      [&] {
        const std::lock_guard held(mpi_lock());
        return !is_paused() && routes_.have_met();
      },
      wait_style::polling);
  std::ranges::for_each(all_, &message::choose_route);
  has_routes_ = true;
}

void lane_messages::end() {
  runtime_.waits().until([&] { return std::ranges::all_of(all_, &message::has_left); }, wait_style::polling);
  const std::lock_guard held(mpi_lock());
  std::ranges::for_each(all_, &message::report);
  in_use_.reset();
}

}  // namespace sidus::detail
