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
constexpr std::size_t most_content_bytes = 1024;

/// Calls `copy(element, packed, bytes)` for each run of a handle's host buffer.
template <class Copy>
void for_each_run(const data& target, const binding& buffer, std::byte* packed, Copy copy) {
  const layout& shape = target.shape;
  for (std::size_t run = 0; run != shape.run_count(); ++run, packed += shape.run_bytes())
    copy(static_cast<std::byte*>(buffer.address) + shape.run_offset(run), packed, shape.run_bytes());
}

}  // namespace

lane_messages::message::message(lane_messages& owner, data& target, exchange with, int tag)
    : owner_(owner), with_(with), tag_(tag), bytes_(1 + most_content_bytes) {
  access = {&target, with.sending ? mode::read : mode::write};
}

bool lane_messages::message::is_ready() {
  if (with_.sending && request_ == MPI_REQUEST_NULL) return true;
  const std::lock_guard held(mpi_lock());
  if (is_paused()) return false;
  if (request_ == MPI_REQUEST_NULL) {
    MPI_Irecv(bytes_.data(), static_cast<int>(bytes_.size()), MPI_BYTE, with_.peer, tag_, owner_.ranks_,
              &request_);
  }
  int is_over = 0;
  MPI_Status status;
  MPI_Test(&request_, &is_over, &status);
  if (is_over != 0 && !with_.sending) {
    MPI_Get_count(&status, MPI_BYTE, &received_bytes_);
    owner_.runtime_.counts().messages().received.count(static_cast<std::size_t>(received_bytes_) - 1);
  }
  return is_over != 0;
}

void lane_messages::message::send(content what, std::size_t bytes) {
  bytes_[0] = static_cast<std::byte>(what);
  const auto held = enter_mpi();
  MPI_Isend(bytes_.data(), static_cast<int>(1 + bytes), MPI_BYTE, with_.peer, tag_, owner_.ranks_, &request_);
  owner_.runtime_.counts().messages().sent.count(bytes);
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
  const auto length = static_cast<std::size_t>(received_bytes_) - 1;
  if (what != content::value) {
    failure_log::pass_on(
        owner_.runtime_.failures().add_received(std::string(reinterpret_cast<const char*>(packed), length),
                                                what == content::cancellation ? cancelled_cause() : nullptr));
  }
  if (length != target.bytes()) throw error("the ranks disagree on the size of \"" + target.name + "\"");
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
  const int tag = counts_[{with.peer, with.sending}]++;
  if (tag >= most_tags || target.bytes() > most_content_bytes) return nullptr;
  return &all_.emplace_back(*this, target, with, tag);
}

std::size_t lane_messages::most_to_a_peer() const {
  int most = 0;
  for (const auto& [route, count] : counts_) most = std::max(most, route.second ? count : 0);
  return static_cast<std::size_t>(most);
}

bool lane_messages::have_left() {
  return std::ranges::all_of(all_, [](message& each) { return !each.is_sending() || each.is_ready(); });
}

}  // namespace sidus::detail
