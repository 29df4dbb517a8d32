#include "transport.hpp"

#include <fmt/core.h>

#include <cstring>
#include <mutex>

#include "base/diagnostics.hpp"
#include "session.hpp"

namespace sidus::detail {

/// A batch is a row of these, each followed by its payload if it is a value or a failure.
struct transport::record {
  enum class kind : std::uint8_t { value, failure, offer, grant };

  kind what;
  bool inferred = false;
  bool ends_run = false;
  std::int32_t slot = 0;
  std::int64_t tag = 0;
  std::uint64_t number = 0;
  std::uint64_t bytes = 0;
  std::uint64_t offer = 0;
};

namespace {

constexpr std::size_t failure_text_limit = 4096;

// std::make_unique would write zeros over it all.
std::unique_ptr<std::byte[]> raw_bytes(std::size_t count) {
  return std::make_unique_for_overwrite<std::byte[]>(count);
}

}  // namespace

bool transfer::start(engine& /*runtime*/, node& started, const failure_ptr& input_failure) {
  self = &started;
  failed_input = input_failure;
  carrier->make_ready(*this);
  return false;
}

transport::transport(engine& runtime, MPI_Comm ranks, bool background, const transport_limits& limits)
    : runtime_(runtime),
      background_(background),
      eager_bytes_(limits.eager_bytes),
      wire_(ranks, limits.chunk_bytes) {
  for (int slot = wire::bulk_slots; slot != 0; --slot) free_slots_.push_back(slot);
}

void transport::make_ready(transfer& started) {
  engine& runtime = runtime_;  // Once the note is there, the cluster may finish and close at any moment.
  leave_note({&started, true}, 0);
  runtime.polled().posted(runtime.mine());
}

void transport::leave_note(note added, int opened) {
  const std::lock_guard held(notes_lock_);
  if (opened != 0) open_ += opened;
  if (added.about != nullptr) {
    notes_.push_back(added);
    has_notes_.store(true, std::memory_order_relaxed);
  }
  if (active_.load(std::memory_order_relaxed)) return;
  active_.store(true);
  if (background_) runtime_.polled().work_begins();
}

void transport::rest_if_idle() {
  if (open_.load() != 0) return;
  const std::lock_guard held(notes_lock_);
  if (open_.load() != 0) return;
  if (background_) runtime_.polled().work_ends();
  active_.store(false);
}

bool transport::poll() {
  if (!active_.load()) return false;
  std::unique_lock in_mpi(mpi_lock());
  bool moved = read_notes();
  wire_.flush();
  if (const auto arrived = wire_.receive()) {
    read_batch(*arrived);
    moved = true;
  }
  wire_.collect(sent_, received_);
  for (void* owner : sent_) ended_.emplace_back(static_cast<transfer*>(owner), nullptr);
  for (void* owner : received_) bulk_arrived(*static_cast<message*>(owner));
  sent_.clear();
  received_.clear();
  grant_offers();
  wire_.flush();
  // Bulk moves only while both sides keep calling MPI, so that counts as progress.
  moved = moved || !ended_.empty() || wire_.has_bulk();
  const bool batches_out = wire_.has_batches_out();
  in_mpi.unlock();

  if (!ended_.empty()) open_ -= static_cast<std::int64_t>(ended_.size());
  for (const auto& [over, why] : ended_) {
    over->host = {};
    runtime_.complete(*over->self, why);
  }
  ended_.clear();
  if (!batches_out) rest_if_idle();
  return moved;
}

bool transport::read_notes() {
  if (!has_notes_.load(std::memory_order_relaxed)) return false;
  {
    const std::lock_guard held(notes_lock_);
    has_notes_.store(false, std::memory_order_relaxed);
    reading_.swap(notes_);
  }
  for (const auto [about, ready] : reading_) {
    transfer& current = *about;
    if (current.sending && !ready) {
      current.number = numbering_.submit(current.route);
    } else if (current.sending) {
      announce(current);
    } else if (!ready) {
      current.matched = matcher_.post(current.route, &current);
      if (current.matched) current.matched->receive = &current;
    } else {
      current.ready = true;
      deliver_if_possible(current);
    }
  }
  reading_.clear();
  return true;
}

std::span<std::byte> transport::add_record(int peer, const record& header, std::size_t payload_bytes) {
  std::byte* room = wire_.append(peer, sizeof header + payload_bytes);
  std::memcpy(room, &header, sizeof header);
  return {room + sizeof header, payload_bytes};
}

void transport::announce(transfer& send) {
  data& target = *send.target;
  try {
    // A large array may stay on the disk until it is granted.
    if (!send.failed_input && (target.object != nullptr || target.bytes() <= eager_bytes_)) {
      send.host = host_lease::to_read(runtime_.values(), target, holder::lasting);
    }
  } catch (...) {
    send.failed_input =
        runtime_.failures().add(located(send.self->where, fmt::format("cannot send \"{}\": {}", target.name,
                                                                      text_of(std::current_exception()))));
  }
  record header{.what = record::kind::value,
                .inferred = send.route.inferred,
                .ends_run = numbering_.leave(send.route),
                .tag = send.route.tag,
                .number = send.number,
                .bytes = target.bytes()};
  if (send.failed_input) {
    const std::string_view text = std::string_view(send.failed_input->message).substr(0, failure_text_limit);
    header.what = record::kind::failure;
    header.bytes = text.size();
    std::memcpy(add_record(send.route.peer, header, text.size()).data(), text.data(), text.size());
  } else if (header.bytes <= eager_bytes_) {
    send.host.shape().pack(send.host.address(), 0, add_record(send.route.peer, header, header.bytes));
    send.host = {};
  } else {
    header.what = record::kind::offer;
    header.offer = ++offers_;
    offered_.emplace(header.offer, &send);
    (void)add_record(send.route.peer, header, 0);
    return;
  }
  // The program never asked for an inferred send, so only its receiver has something to report.
  ended_.emplace_back(&send, send.route.inferred ? nullptr : send.failed_input);
}

void transport::send_granted(const record& grant) {
  transfer& send = *offered_.extract(grant.offer).mapped();
  try {
    if (!send.host) send.host = host_lease::to_read(runtime_.values(), *send.target, holder::lasting);
  } catch (const error& problem) {
    fatal(located(send.self->where, fmt::format("cannot send \"{}\", which rank {} is waiting for: {}",
                                                send.target->name, send.route.peer, problem.what())));
  }
  const layout& shape = send.host.shape();
  std::span<std::byte> bytes{send.host.address(), shape.packed_bytes()};
  if (!shape.contiguous()) {
    send.packed = raw_bytes(bytes.size());
    bytes = {send.packed.get(), bytes.size()};
    shape.pack(send.host.address(), 0, bytes);
  }
  wire_.send_bulk(send.route.peer, grant.slot, bytes, &send);
}

void transport::read_batch(const wire::batch& arrived) {
  for (std::span<const std::byte> rest = arrived.records; !rest.empty();) {
    record header{};
    std::memcpy(&header, rest.data(), sizeof header);
    const bool has_payload = header.what == record::kind::value || header.what == record::kind::failure;
    const std::span<const std::byte> payload = rest.subspan(sizeof header, has_payload ? header.bytes : 0);
    rest = rest.subspan(sizeof header + payload.size());
    if (header.what == record::kind::grant) {
      send_granted(header);
    } else {
      accept(arrived.peer, header, payload);
    }
  }
}

void transport::accept(int peer, const record& header, std::span<const std::byte> payload) {
  const bool whole = header.what != record::kind::offer;
  const bool is_failure = header.what == record::kind::failure;
  const auto keep = [&] {
    auto kept = std::make_unique<message>(message{.peer = peer,
                                                  .bytes = header.bytes,
                                                  .is_failure = is_failure,
                                                  .arrived = whole,
                                                  .offer = header.offer});
    if (whole) {
      kept->staging = raw_bytes(payload.size());
      std::ranges::copy(payload, kept->staging.get());
    } else {
      awaiting_slot_.push_back(kept.get());
    }
    return kept;
  };
  transfer* receive =
      matcher_.arrive({header.tag, peer, header.inferred}, header.number, header.ends_run, keep);
  if (receive == nullptr) return;
  if (whole && receive->ready) return deliver(*receive, is_failure, payload);
  receive->matched = keep();
  receive->matched->receive = receive;
}

void transport::grant_offers() {
  for (; !awaiting_slot_.empty() && !free_slots_.empty();
       awaiting_slot_.pop_front(), free_slots_.pop_back()) {
    message& offered = *awaiting_slot_.front();
    transfer* receive = offered.receive;
    const bool in_place = receive != nullptr && receive->ready && receive->target->shape.contiguous() &&
                          prepare_destination(*receive, offered.bytes).empty();
    if (!in_place) offered.staging = raw_bytes(offered.bytes);
    offered.slot = free_slots_.back();
    wire_.receive_bulk(offered.peer, offered.slot,
                       {in_place ? receive->host.address() : offered.staging.get(), offered.bytes}, &offered);
    (void)add_record(offered.peer,
                     {.what = record::kind::grant, .slot = offered.slot, .offer = offered.offer}, 0);
  }
}

void transport::bulk_arrived(message& filled) {
  free_slots_.push_back(filled.slot);
  filled.arrived = true;
  if (!filled.staging) {
    finish_receive(*filled.receive, {});
  } else if (filled.receive != nullptr) {
    deliver_if_possible(*filled.receive);
  }
}

void transport::deliver_if_possible(transfer& receive) {
  const message* staged = receive.matched.get();
  if (receive.ready && staged != nullptr && staged->arrived) {
    deliver(receive, staged->is_failure, {staged->staging.get(), staged->bytes});
  }
}

void transport::deliver(transfer& receive, bool is_failure, std::span<const std::byte> payload) {
  if (is_failure) {
    ended_.emplace_back(&receive, runtime_.failures().add(std::string(
                                      reinterpret_cast<const char*>(payload.data()), payload.size())));
    return;
  }
  std::string problem = prepare_destination(receive, payload.size());
  if (problem.empty()) receive.host.shape().unpack(payload, 0, receive.host.address());
  finish_receive(receive, std::move(problem));
}

void transport::finish_receive(transfer& receive, std::string problem) {
  try {
    if (problem.empty()) {
      receive.host.commit();
      runtime_.values().measure(*receive.target);
    }
  } catch (...) {
    problem = "unpacking it failed: " + text_of(std::current_exception());
  }
  receive.host = {};
  failure_ptr why;
  if (!problem.empty()) {
    const std::string tag = receive.route.inferred ? "" : fmt::format(" with tag {}", receive.route.tag);
    why = runtime_.failures().add(
        located(receive.self->where, fmt::format("cannot receive \"{}\" from rank {}{}: {}",
                                                 receive.target->name, receive.route.peer, tag, problem)));
  }
  ended_.emplace_back(&receive, std::move(why));
}

std::string transport::prepare_destination(transfer& receive, std::size_t bytes) {
  data& target = *receive.target;
  if (target.object == nullptr && bytes != target.bytes()) {
    return fmt::format("the message has {} bytes, but the handle has {}", bytes, target.bytes());
  }
  try {
    receive.host = host_lease::to_write(runtime_.values(), target, holder::lasting, bytes);
    runtime_.values().claim_host(target);
  } catch (const std::exception& no_room) {
    return no_room.what();
  }
  return {};
}

std::vector<channel> transport::unmatched_messages() const {
  std::vector<channel> routes;
  for (const auto& [position, kept] : matcher_.unmatched_messages()) routes.push_back(position.first);
  return routes;
}

}  // namespace sidus::detail
