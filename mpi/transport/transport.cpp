// The transport's notes, its poll, and the records in a batch.

#include "transport/transport.hpp"

#include <fmt/core.h>

#include <cstring>
#include <limits>
#include <mutex>

#include "base/diagnostics.hpp"
#include "net/mpi_lifetime.hpp"
#include "transport/device_context.hpp"
#include "transport/records.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t chunks_under_way = 4;
/// Reading the clock at every poll would slow a hop.
constexpr unsigned polls_between_clocks = 32;

bool has_tag(const channel& route) { return !route.inferred() || is_named_by_tag(route); }

}  // namespace

std::string describe_tag(const channel& route) {
  return has_tag(route) ? fmt::format(" with tag {}", route.tag) : std::string();
}

bool transfer::streams() {
  if (!sending || image || target->slow_path || carrier->rides_in_record(*target)) return false;
  return on_device = (target->status.load() & (data::on_host | data::failed)) == 0;
}

bool transfer::start(engine& /*runtime*/, node& started, const failure_ptr& input_failure) {
  self = &started;
  failed_input = input_failure;
  carrier->make_ready(*this);
  return false;
}

transport::transport(engine& runtime, std::unique_ptr<network> line, int ranks,
                     const transport_options& options)
    : runtime_(runtime),
      ranks_(ranks),
      options_(options),
      line_(std::move(line)),
      context_(context_for_mpi(runtime, options.cuda_aware)),
      unready_sends_(static_cast<std::size_t>(ranks)),
      credits_(static_cast<std::size_t>(ranks), first_credit()),
      listening_(options.listens) {
  if (options.listens) runtime.polled().listen(true);
}

void transport::wind_down() {
  winding_down_ = true;
  if (listening_.exchange(false)) runtime_.polled().listen(false);
}

void transport::submit(transfer& fresh) {
  fresh.carrier = this;
  if (fresh.sending && runtime_.device_count() != 0)
    fresh.target->streamed.store(true, std::memory_order_relaxed);
  leave_note({&fresh, false}, 1);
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
  if (options_.background) runtime_.polled().work_begins();
}

void transport::tell(int peer, const peer_notice& notice) {
  const std::lock_guard held(notes_lock_);
  untold_[peer].push_back(notice);
  has_notes_.store(true, std::memory_order_relaxed);
  if (active_.load(std::memory_order_relaxed)) return;
  active_.store(true);
  if (options_.background) runtime_.polled().work_begins();
}

std::optional<std::uint64_t> transport::next_stamp(const channel& from) const {
  const auto* next = has_notes_.load() ? nullptr : matcher_.next_message(from);
  return next != nullptr ? std::optional((*next)->header.stamp) : std::nullopt;
}

void transport::rest_if_idle() {
  if (open_.load() != 0) return;
  const std::lock_guard held(notes_lock_);
  if (open_.load() != 0 || reuses_.has_notices() || !untold_.empty() ||
      !active_.load(std::memory_order_relaxed))
    return;
  if (options_.background) runtime_.polled().work_ends();
  active_.store(false);
}

bool transport::poll() {
  if (!active_.load() && !listening_.load(std::memory_order_relaxed)) return false;
  std::unique_lock in_mpi(mpi_lock());
  // A closing cluster that has been seen at rest must start nothing more.
  if (is_paused() || (winding_down_ && !active_.load())) return false;
  bool moved = false;
  bool has_more = false;
  with_context_of(runtime_, context_, [&] {
    moved = exchange_messages();
    // No transfer stands for notices, a relay's work, or a value that is coming unasked into staging.
    has_more = line_->reap() || reuses_.has_notices() ||
               (listening_.load(std::memory_order_relaxed) && has_bulk()) ||
               (winding_down_ && is_moving_bulk());
  });
  in_mpi.unlock();

  if (has_more && options_.takes_turns && std::cmp_equal(open_.load(), ended_.size())) return moved;
  moved = moved || !ended_.empty();
  if (!ended_.empty()) open_ -= static_cast<std::int64_t>(ended_.size());
  for (const auto& [over, why] : ended_) {
    if (over->reuses && over->reuses->has_found_stale) [[unlikely]] {
      renew_copy(*over);
    } else {
      runtime_.complete(*over->self, why);
    }
  }
  ended_.clear();
  if (!has_more) {
    rest_if_idle();
  } else if (!active_.load()) {
    leave_note({}, 0);
  }
  return moved;
}

bool transport::exchange_messages() {
  const std::uint64_t departed = offers_;
  bool moved = read_notes();
  send_notices(offers_ != departed);
  if (++polls_ % polls_between_clocks == 0) tell_peers_if_busy();
  line_->flush();
  if (const auto arrived = line_->receive()) {
    read_batch(*arrived);
    if (std::exchange(has_heard_, false)) read_notes();  // An answer leaves before any transfer ends.
    moved = true;
  }
  if (const auto only_inferred = std::exchange(giving_up_, std::nullopt))
    fail_waiting_receives(*only_inferred);
  moved = move_bulk() || moved;
  if (!refused_peers_.empty() || !held_.empty()) renew_credit();
  line_->flush();
  return moved;
}

void transport::end(transfer& over, failure_ptr why) {
  if (over.stamp_to != nullptr) *over.stamp_to = over.stamp;
  if (over.reuses) end_reuse(over, why);
  if (is_named_by_tag(over.route)) --(over.sending ? tagged_sends_ : tagged_receives_).at(over.route).open;
  ended_.emplace_back(&over, std::move(why));
}

bool transport::read_notes() {
  if (!has_notes_.load(std::memory_order_relaxed)) return false;
  std::map<int, std::vector<peer_notice>> untold;
  {
    const std::lock_guard held(notes_lock_);
    has_notes_.store(false, std::memory_order_relaxed);
    reading_.swap(notes_);
    untold.swap(untold_);
  }
  for (const auto& [peer, notices] : untold) {
    for (std::span<const peer_notice> rest = notices; !rest.empty();) {
      const std::size_t count = std::min(rest.size(), record_limits::list_bytes / sizeof(peer_notice));
      add_list(peer, record::kind::notices, std::as_bytes(rest.first(count)));
      rest = rest.subspan(count);
    }
  }
  std::erase_if(reading_,
                [&](note each) { return is_named_by_tag(each.about->route) && !number_by_tag(each); });
  // Sends are announced last, so that each finds all the others of its value.
  for (const auto [about, ready] : reading_) {
    if (!about->sending) {
      note_receive(*about, ready);
    } else if (!ready && about->route.inferred()) {
      note_send(*about);
    }
  }
  for (const auto [about, ready] : reading_) {
    if (!about->sending) continue;
    std::uint32_t& unready = unready_sends_[static_cast<std::size_t>(about->route.peer)];
    unready = ready ? unready - 1 : unready + 1;
    if (!ready && !about->route.inferred()) about->number = numbering_.submit(about->route);
    if (ready && about->reuses) {
      resolve_reuse(*about);
    } else if (ready && !announce(*about)) {
      coming_home_.push_back(about);
    }
  }
  reading_.clear();
  return true;
}

std::span<std::byte> transport::add_record(int peer, record header, std::span<const hop> hops,
                                           std::string_view name, std::size_t payload_bytes) {
  name = name.substr(0, record_limits::name_bytes);
  header.hops = static_cast<std::uint16_t>(hops.size());
  header.name_bytes = static_cast<std::uint16_t>(name.size());
  std::byte* room = line_->append(peer, sizeof header + hops.size_bytes() + name.size() + payload_bytes);
  std::memcpy(room, &header, sizeof header);
  room = std::ranges::copy(std::as_bytes(hops), room + sizeof header).out;
  return {std::ranges::copy(std::as_bytes(std::span(name)), room).out, payload_bytes};
}

void transport::add_list(int peer, record::kind what, std::span<const std::byte> list) {
  std::ranges::copy(list,
                    add_record(peer, {.what = what, .bytes = list.size()}, {}, {}, list.size()).begin());
}

void transport::read_batch(const network::batch& arrived) try {
  for (std::span<const std::byte> rest = arrived.records; !rest.empty();) {
    auto [header, onward, name, payload] = take_record(rest, ranks_);
    switch (header.what) {
      using enum record::kind;
      case grant: note_grant(arrived.peer, header); break;
      case verdict: note_verdict(arrived.peer, header, payload); break;
      case busy: note_busy_peer(header); break;
      case decline: note_decline(arrived.peer, header); break;
      case credit_request: note_credit_request(arrived.peer); break;
      case credit: note_credit(arrived.peer, header.number); break;
      case reuses: note_notices(arrived.peer, payload); break;
      case notices:
        has_heard_ = true;
        for (const peer_notice& each : entries_of<peer_notice>(payload)) {
          if (listener_) listener_(arrived.peer, each);
        }
        break;
      case forget: note_proposal(arrived.peer, payload); break;
      case forgotten: note_forgotten(arrived.peer, header.number); break;
      default: accept(arrived.peer, header, std::move(onward), name, payload);
    }
  }
} catch (const error& reason) {
  throw error(fmt::format("a message from rank {} is damaged, or comes from another version of Sidus: {}",
                          arrived.peer, reason.what()));
}

void transport::note_verdict(int peer, const record& verdict, std::span<const std::byte> text) {
  const auto judged = std::ranges::find(inflows_, verdict.origin, &message::slot);
  if (judged == inflows_.end() || (*judged)->peer != peer || !(*judged)->owes_verdict)
    throw error(fmt::format("it ends a value in slot {}, where none is coming", verdict.origin));
  (*judged)->owes_verdict = false;
  (*judged)->verdict.assign(reinterpret_cast<const char*>(text.data()), text.size());
}

bool transport::move_bulk() {
  if (!coming_home_.empty()) std::erase_if(coming_home_, [&](transfer* send) { return announce(*send); });
  grant_offers();
  if (!is_moving_bulk()) return !coming_home_.empty();

  top_priority_ = std::numeric_limits<int>::min();
  for (const outflow& each : outflows_) top_priority_ = std::max(top_priority_, each.priority);
  for (const auto& each : inflows_) top_priority_ = std::max(top_priority_, each->priority);
  const auto pump_on = [&](memory_id device, auto& moving) {
    if (device == memory_id::host) return pump(moving);
    bool over = false;
    context_ = device;
    with_context_of(runtime_, device, [&] { over = pump(moving); });
    return over;
  };
  std::erase_if(outflows_, [&](outflow& each) {
    return pump_on(each.send != nullptr ? each.send->lender : memory_id::host, each);
  });
  std::erase_if(inflows_, [&](const std::shared_ptr<message>& each) {
    if (!pump_on(each->for_device && each->for_device->direct ? each->device : memory_id::host, *each))
      return false;
    finish_inflow(each);
    return true;
  });
  // Bulk moves only while both sides keep polling, so that counts as progress.
  return true;
}

void transport::count_departure(int peer, const record& header, std::string_view name, transfer* send,
                                const message* relayed) {
  runtime_.messages().sent.count(header.bytes);
  recorder* trace = runtime_.trace();
  if (trace == nullptr) return;
  const message_note sent{
      {traced_as(), peer, header.offer},
      header.bytes,
      has_tag({header.tag, peer, header.space}) ? std::optional(header.tag) : std::nullopt,
      name};
  if (send != nullptr) return trace->sent(sent, *send->self);
  trace->relayed(sent, {traced_as(), relayed->peer, relayed->header.offer});
}

void transport::count_arrival(int peer, const record& header, const transfer* receive) {
  runtime_.messages().received.count(header.bytes);
  trace_arrival(peer, header, receive);
}

void transport::trace_arrival(int peer, const record& header, const transfer* receive) {
  if (recorder* trace = runtime_.trace())
    trace->arrived({traced_as(), peer, header.offer},
                   receive != nullptr && receive->ready ? receive->self : nullptr);
}

std::size_t transport::window(const flow& moving) const {
  return moving.priority == top_priority_ ? chunks_under_way : 1;
}

std::vector<std::string> transport::unmatched_messages(bool only_inferred) const {
  std::vector<std::string> texts;
  for (const auto& [position, kept] : matcher_.unmatched_messages()) {
    const channel& route = position.first;
    if (only_inferred && !route.inferred()) continue;
    texts.push_back(located_on_rank(fmt::format(
        "\"{}\" from rank {}{} was never received{}", kept->name, route.peer, describe_tag(route),
        route.inferred()
            ? "; this rank has skipped a task that concerns it, or the ranks submit different tasks"
            : "")));
  }
  return texts;
}

}  // namespace sidus::detail
