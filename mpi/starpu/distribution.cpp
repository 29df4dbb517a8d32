// Owners, tags and the cache of copies.

#include "distribution.hpp"

#include <fmt/core.h>

#include <chrono>

namespace sidus::detail::capi {
namespace {

distribution& ensure_distribution(starpu_data_handle_t handle, const char* function = __builtin_FUNCTION()) {
  handle_state& state = checked(handle, function);
  if (!state.mpi) state.mpi = std::make_unique<distribution>(state);
  return *distribution_of(state);
}

// The caller holds `submission_lock` for these.

void note_cached(layer& now, distribution& shared) {
  shared.is_cached.store(true, std::memory_order_relaxed);
  shared.list(now.cached, &distribution::place_in_cached);
}

/// The reader's part in a read of the copy that it has had already.
task_ref read_own_copy(const mpi_call& call, distribution& shared, const read_request& wanted) {
  if (shared.is_received_by_hand) return {};
  const bool is_evicted = std::exchange(shared.is_evicted, false);
  (void)prepare(&shared.handle, is_evicted ? mode::write : mode::read, call.function);
  const transfer_request receive{.handle = &shared.handle,
                                 .sending = false,
                                 .peer = shared.owner,
                                 .tag = tag_of(call, shared),
                                 .priority = wanted.priority,
                                 .done = wanted.done,
                                 .copy = &shared.received};
  call.now.evictable.evict_last(shared.evictable);
  if (is_evicted) note_spare_value(call.now, shared);
  if (wanted.kind == read_kind::fetch) keep_value(call.now, shared);
  return guarded(
      [&] {
        call.cluster().messages().require_open(nowhere);
        return call.cluster().copies().check(make_transfer(call, receive), call.ranks, shared.owner,
                                             shared.received, wanted.kind, is_evicted);
      },
      call.function);
}

/// The owner's part in such a read, or in a push.
void serve_given_copy(const mpi_call& call, distribution& shared, const given_copy& copy,
                      const given_copy::step& taken, int reader, int priority = 0) {
  copy_checker& checker = call.cluster().copies();
  guarded(
      [&] {
        call.cluster().messages().require_open(nowhere);
        if (!checker.announce(call.ranks.in_cluster(reader, call.function), taken)) return;
        (void)prepare(&shared.handle, mode::read, call.function);
        checker.hold(make_transfer(call, {&shared.handle, true, reader, shared.tag, priority}), copy,
                     taken.hold);
      },
      call.function);
  call.cluster().messages().poll_if_funneled();
}

task_ref receive_copy(const mpi_call& call, distribution& shared, const read_request& wanted, bool is_kept) {
  const std::int64_t tag = tag_of(call, shared);
  shared.holds_owners_value.store(true, std::memory_order_relaxed);
  if (is_kept) {
    shared.received.checker = &call.cluster().copies();
    shared.received.owner = call.ranks.in_cluster(shared.owner, call.function);
    shared.is_received_by_hand = false;
  }
  // The program may use a fetched copy directly, and its owner would not send that again.
  if (is_kept && wanted.kind == read_kind::task) {
    note_spare_value(call.now, shared);
  } else {
    keep_value(call.now, shared);
  }
  const task_ref posted = post(call, {.handle = &shared.handle,
                                      .sending = false,
                                      .peer = shared.owner,
                                      .tag = tag,
                                      .priority = wanted.priority,
                                      .done = wanted.done,
                                      .copy = &shared.received});
  // A fetch's callback may have ended the handle.
  if (wanted.kind == read_kind::task) shared.received.last_arrival = posted;
  return posted;
}

/// The program may write a value without telling this layer, so only the graph knows whether two sends carry
/// the same. Returns the version of a send that has just been linked, or 0 if it cannot share a tree.
std::uint64_t version_of_send(handle_state& handle, task_ref send) {
  distribution& shared = *distribution_of(handle);
  data& target = *handle.target;
  std::optional<task_ref> writer;
  while_locked(target, [&] {
    if (!target.readers.empty() && target.readers.back() == send) writer = target.writer;
  });
  if (!writer) return 0;
  if (std::exchange(shared.sent_after, *writer) != *writer) shared.copies.next_version();
  return shared.copies.version();
}

/// Whether a new copy may travel by way of the value's other readers, and they by way of this one.
bool may_share_tree(const mpi_call& call, const handle_state& handle, const read_request& wanted,
                    int reader) {
  // Programs compare the counts of bytes with what they expect this rank itself to send.
  return call.cluster().copies().relays(reader) && !call.now.counts_bytes.load(std::memory_order_relaxed) &&
         !wanted.synchronous && handle.sequential && handle.parent == nullptr && handle.plans.empty() &&
         handle.target->bytes() > transport_limits{}.eager_bytes;
}

/// `copy` is null if the reader keeps none.
task_ref send_copy(const mpi_call& call, distribution& shared, const read_request& wanted, given_copy* copy) {
  transfer_request send{&shared.handle,  true, wanted.reader,     tag_of(call, shared),
                        wanted.priority, {},   wanted.synchronous};
  if (copy == nullptr) return post(call, send);
  guarded([&] { call.cluster().messages().require_open(nowhere); }, call.function);
  const int reader = call.ranks.in_cluster(wanted.reader, call.function);
  *copy = call.cluster().copies().give(reader, wanted.kind);
  send.stamp = copy->stamp();
  if (may_share_tree(call, shared.handle, wanted, reader)) send.find_version = version_of_send;
  const task_ref posted = post(call, send);
  call.cluster().copies().note_sent(reader, posted);
  return posted;
}

/// Where a handle has an init codelet, a task that the program submits on this rank alone would take a
/// missing copy for a value to initialise. The buffer of a handle in a family is shared.
bool may_be_evicted(const handle_state& handle) {
  return handle.init_codelet == nullptr && handle.parent == nullptr && handle.plans.empty() &&
         !handle.is_closed;
}

std::vector<data*> choose_victims(layer& now, std::size_t bytes, bool only_idle) {
  return now.evictable.choose_victims(bytes, [&](data& copy) {
    distribution& shared = *distribution_of(state_of(copy));
    return may_be_evicted(shared.handle) && plainly_has_value(copy) &&
           !(shared.has_copy() && shared.received.must_stay()) &&
           !(only_idle && now.runtime.plans().is_busy(copy, true));
  });
}

/// Returns false if the copy has been pushed since it was chosen.
bool evict_copy(layer& now, distribution& shared) {
  if (!shared.has_copy()) {
    drop_value(now, shared.handle);
    return true;
  }
  if (!shared.received.give_up()) return false;
  shared.is_evicted = true;
  shared.holds_owners_value.store(false, std::memory_order_relaxed);
  now.evictable.remove(shared.evictable);
  guarded([&] { shared.received.checker->evict(*shared.handle.target, shared.received, false); });
  return true;
}

bool is_worth_freeing(const data& copy) {
  return copy.interface->manages_devices || is_worth_shedding(copy, copy.owner->host().is_strict());
}

/// An evicted copy may still have its buffers, and its owner may be keeping the value for it.
void end_evicted_copy(distribution& shared) {
  if (!std::exchange(shared.is_evicted, false)) return;
  shared.copies.keep_copies_if([](int holder) { return holder != distribution::this_process; });
  if (may_be_evicted(shared.handle) && !shared.handle.partitioned)
    guarded([&] { shared.received.checker->evict(*shared.handle.target, shared.received, true); });
}

void forget_receipt(layer& now, distribution& shared) {
  if (!shared.has_copy()) return;
  shared.copies.keep_copies_if([](int holder) { return holder != distribution::this_process; });
  end_evicted_copy(shared);
  now.evictable.remove(shared.evictable);
  // The reader may have become the owner since.
  if (shared.received_as == shared.owner || shared.owner == STARPU_MPI_PER_NODE) return;
  shared.holds_owners_value.store(false, std::memory_order_relaxed);
  // A small copy keeps its buffers, so outdating it needs no node.
  data& copy = *shared.handle.target;
  if (is_worth_freeing(copy) || shared.handle.partitioned || !plainly_forget_value(copy))
    drop_value(now, shared.handle);
}

void forget_all_copies(layer& now) {
  const std::lock_guard held(submission_lock());
  while (!now.cached.empty()) forget_copies(now, *now.cached.back());
}

/// For a rank that is named without a communicator. The world is also what a handle is registered on by
/// default, so it stands for the initial one.
mpi_call call_for_reader(const distribution& shared, int rank, const char* function = __builtin_FUNCTION()) {
  const mpi_call call(shared.registered_on, function);
  const communicator& initial = call.now.communicators.initial();
  const communicator& over =
      shared.registered_on == MPI_COMM_WORLD && rank < initial.size ? initial : call.ranks;
  over.require_rank(rank, function);
  return {call.now, over, function};
}

}  // namespace

void distribution::list(std::vector<distribution*>& others, std::size_t distribution::*place) {
  if (this->*place != unlisted) return;
  this->*place = others.size();
  others.push_back(this);
}

void distribution::unlist(std::vector<distribution*>& others, std::size_t distribution::*place) {
  if (this->*place == unlisted) return;
  others.back()->*place = this->*place;
  others[std::exchange(this->*place, unlisted)] = others.back();
  others.pop_back();
}

void distribution::before_unregister(starpu_data_handle_t /*ending*/, bool /*coherent*/) {
  if (running_layer == nullptr) return;
  settle(*running_layer, *this, "starpu_data_unregister");
  const std::lock_guard held(submission_lock());
  end_evicted_copy(*this);
  running_layer->evictable.remove(evictable);
  unlist(running_layer->cached, &distribution::place_in_cached);
}

void refuse_owner(const mpi_call& call, const handle_state& handle) {
  const distribution* const found = distribution_of(handle);
  call.refuse(
      found == nullptr || found->owner == no_rank
          ? fmt::format("\"{}\" has no owner; give it one with starpu_mpi_data_register", handle.target->name)
          : fmt::format("\"{}\" belongs to rank {}, but the communicator's ranks are 0 to {}",
                        handle.target->name, found->owner, call.ranks.size - 1));
}

std::int64_t tag_of(const mpi_call& call, const distribution& shared) {
  if (shared.tag == no_tag) {
    call.refuse(fmt::format("\"{}\" must travel, but has no tag; give it one with starpu_mpi_data_register",
                            shared.handle.target->name));
  }
  return shared.tag;
}

task_ref bring(const mpi_call& call, distribution& shared, const read_request& wanted) {
  const auto process_of = [&](int rank) {
    return rank == call.ranks.rank ? distribution::this_process : call.ranks.process_of(rank);
  };
  const std::lock_guard held(submission_lock());
  const auto read =
      shared.copies.plan_read(process_of(shared.owner), process_of(wanted.reader), distribution::this_process,
                              call.now.caches.load(std::memory_order_relaxed));
  if (!read) return {};
  if (!read->with.sending) shared.received_as = wanted.reader;
  if (read->travels) {
    if (read->copy != nullptr) note_cached(call.now, shared);
    log_transfer(call, shared, "reads", wanted.reader, wanted.kind == read_kind::task);
    return read->with.sending ? send_copy(call, shared, wanted, read->copy)
                              : receive_copy(call, shared, wanted, read->copy != nullptr);
  }
  if (!read->with.sending) return read_own_copy(call, shared, wanted);
  if (call.now.bytes_spared) *call.now.bytes_spared += starpu_data_get_size(&shared.handle);
  serve_given_copy(call, shared, *read->copy, read->copy->read_again(wanted.kind), wanted.reader,
                   wanted.priority);
  return {};
}

void log_transfer(const mpi_call& call, const distribution& shared, const char* verb, int executor,
                  bool is_ordered) {
  if (!call.checks().is_on()) return;
  const int peer =
      call.ranks.in_cluster(executor == call.ranks.rank ? shared.owner : executor, call.function);
  const std::string identity = fmt::format("{} {} {} {}", verb, shared.tag, shared.owner, call.ranks.groups);
  const std::lock_guard held(submission_lock());
  if (!is_ordered) return call.checks().tasks().add_unordered(peer, identity);
  call.checks().tasks().add(
      {&peer, 1}, identity,
      fmt::format("{}, which runs on rank {} and {} \"{}\" (tag {})", call.describe_task(), executor, verb,
                  shared.handle.target->name, shared.tag));
}

void note_spare_value(layer& now, distribution& shared) {
  shared.holds_owners_value.store(true, std::memory_order_relaxed);
  data& copy = *shared.handle.target;
  if (!now.evicts || copy.borrowed) return;
  const std::lock_guard held(submission_lock());
  now.evictable.remove(shared.evictable);
  now.evictable.add(copy, shared.evictable, copy.bytes());
}

void keep_value(layer& now, distribution& shared) {
  if (!now.evicts) return;
  const std::lock_guard held(submission_lock());
  now.evictable.remove(shared.evictable);
}

void await_victims(const mpi_call& call, std::span<const starpu_data_descr> buffers) {
  // The copy may depend on something that this thread has yet to do.
  constexpr std::chrono::seconds longest_wait{5};
  layer& now = call.now;
  if (this_thread.inside_runtime || !call.cluster().messages().may_call_mpi() || is_paused_by_this_thread())
    return;
  std::size_t bytes = 0;
  for (const starpu_data_descr& each : buffers) {
    if (each.handle == nullptr) continue;
    const data& target = *checked(each.handle, call.function).target;
    if (!target.borrowed && target.unclaimed.load(std::memory_order_relaxed)) bytes += target.bytes();
  }
  while (bytes != 0) {
    std::unique_lock held(submission_lock());
    if (!is_done(now.overdue_copy)) return;
    task_ref awaited;
    for (data* copy : choose_victims(now, now.runtime.admissions().excess(bytes), false)) {
      const task_ref arrival = distribution_of(state_of(*copy))->received.last_arrival;
      if (!is_done(arrival)) awaited = arrival;
    }
    if (awaited.block == nullptr) return;
    held.unlock();
    const clock::time_point deadline = clock::now() + longest_wait;
    now.runtime.waits().until([&] { return is_done(awaited) || clock::now() > deadline; },
                              wait_style::polling);
    held.lock();
    now.overdue_copy = awaited;
  }
}

bool evict_copies(layer& now, std::size_t bytes, bool only_idle) {
  // The caller may hold a lock of the C interface's, which another thread takes under this one.
  const std::unique_lock held(submission_lock(), std::try_to_lock);
  if (!held) return false;
  std::size_t freed = 0;
  bool has_found = false;
  for (bool has_missed = true; std::exchange(has_missed, false);) {
    for (data* copy : choose_victims(now, bytes - std::min(freed, bytes), only_idle)) {
      const bool has_gone = evict_copy(now, *distribution_of(state_of(*copy)));
      (has_gone ? has_found : has_missed) = true;
      if (has_gone) freed += copy->bytes();
    }
  }
  return has_found;
}

void forget_copies(layer& now, distribution& shared) {
  if (!shared.is_cached.load(std::memory_order_relaxed)) return;
  const std::lock_guard held(submission_lock());
  shared.is_cached.store(false, std::memory_order_relaxed);
  shared.unlist(now.cached, &distribution::place_in_cached);
  forget_receipt(now, shared);
  shared.copies.forget_copies();
}

void drop_value(layer& now, handle_state& handle) {
  data& target = *handle.target;
  if (distribution* const shared = distribution_of(handle)) {
    shared->holds_owners_value.store(false, std::memory_order_relaxed);
    keep_value(now, *shared);
  }
  if (handle.partitioned || (!target.has_value && !target.plan)) return;
  guarded([&] { now.runtime.plans().discard(target, nowhere, is_worth_freeing(target)); });
}

void flush(const mpi_call& call, distribution& shared) {
  settle(call.now, shared, call.function);
  if (!call.now.caches.load(std::memory_order_relaxed)) return;
  forget_copies(call.now, shared);
  if (shared.owner >= 0 && shared.owner != call.ranks.rank) drop_value(call.now, shared.handle);
}

void close_distributions(layer& ending) {
  const std::lock_guard held(submission_lock());
  for (distribution* each : ending.cached) end_evicted_copy(*each);
  for (c_cluster* each : {ending.cluster.get(), ending.outer_cluster.get()}) {
    if (each != nullptr && !each->messages().is_closed()) guarded([&] { each->copies().close(); });
  }
}

void forget_distributions(layer& ending) {
  const std::lock_guard held(submission_lock());
  for (distribution* each : ending.cached) {
    each->copies.forget_copies();
    each->is_evicted = false;
  }
  forget_all_copies(ending);
  ending.evictable.clear();
  for (distribution* each : std::exchange(ending.reducing, {})) {
    each->is_reducing = false;
    each->parts = {};
    each->place_in_reducing = distribution::unlisted;
  }
}

SIDUS_BEGIN_C_API

void starpu_mpi_data_register_comm(starpu_data_handle_t handle, starpu_mpi_tag_t tag, int rank,
                                   MPI_Comm comm) {
  if (rank < STARPU_MPI_PER_NODE) refuse(__func__, fmt::format("there is no rank {}", rank));
  distribution& shared = ensure_distribution(handle);
  if (tag != no_tag) shared.tag = tag;
  if (rank == no_rank) return;
  if (running_layer != nullptr && rank != shared.owner) {
    settle(*running_layer, shared, __func__);
    keep_value(*running_layer, shared);
    const communicator* const before =
        shared.owner >= 0 ? running_layer->communicators.find(shared.registered_on) : nullptr;
    if (before != nullptr && before->rank == shared.owner) shared.holds_owners_value = true;
  }
  if (running_layer != nullptr && comm != shared.registered_on && shared.is_cached) {
    // The owner has a new number, and so has this rank.
    const int me = mpi_call(comm, __func__).ranks.rank;
    const std::lock_guard held(submission_lock());
    shared.received_as = me;
  }
  shared.owner = rank;
  shared.registered_on = comm;
}

void starpu_mpi_data_set_rank_comm(starpu_data_handle_t handle, int rank, MPI_Comm comm) {
  starpu_mpi_data_register_comm(handle, no_tag, rank, comm);
}

void starpu_mpi_data_set_tag(starpu_data_handle_t handle, starpu_mpi_tag_t tag) {
  starpu_mpi_data_register_comm(handle, tag, no_rank, MPI_COMM_NULL);
}

int starpu_mpi_data_get_rank(starpu_data_handle_t handle) {
  const distribution* const shared = distribution_of(checked(handle));
  return shared != nullptr ? shared->owner : no_rank;
}

starpu_mpi_tag_t starpu_mpi_data_get_tag(starpu_data_handle_t handle) {
  const distribution* const shared = distribution_of(checked(handle));
  return shared != nullptr ? shared->tag : no_tag;
}

int starpu_mpi_cache_is_enabled() {
  return (running_layer != nullptr ? running_layer->caches.load() : is_switched_on("STARPU_MPI_CACHE", true))
             ? 1
             : 0;
}

int starpu_mpi_cache_set(int enabled) {
  layer& now = current_layer();
  if (enabled == 0) forget_all_copies(now);
  now.caches = enabled != 0;
  return 0;
}

void starpu_mpi_cache_flush(MPI_Comm comm, starpu_data_handle_t handle) {
  if (running_layer == nullptr) return;  // The shutdown has flushed everything.
  const mpi_call call(comm);
  if (distribution* const shared = distribution_of(checked(handle))) flush(call, *shared);
}

void starpu_mpi_cache_flush_all_data(MPI_Comm /*comm*/) {
  if (running_layer != nullptr) forget_all_copies(*running_layer);
}

int starpu_mpi_cached_receive(starpu_data_handle_t handle) {
  distribution* const shared = distribution_of(checked(handle));
  if (shared == nullptr || !shared->is_cached.load(std::memory_order_relaxed)) return 0;
  const std::lock_guard held(submission_lock());
  return shared->has_copy() ? 1 : 0;
}

int starpu_mpi_cached_receive_set(starpu_data_handle_t handle) {
  distribution& shared = ensure_distribution(handle);
  const mpi_call call(shared.registered_on);
  const std::lock_guard held(submission_lock());
  if (!call.now.caches.load(std::memory_order_relaxed)) return 0;
  shared.received_as = call.ranks.rank;
  if (!shared.copies.add_copy(distribution::this_process).second) {
    // The program will count on the copy, as after a fetch.
    if (shared.owner >= 0 && shared.owner != call.ranks.rank)
      read_own_copy(call_for_reader(shared, shared.owner), shared, {call.ranks.rank, read_kind::fetch});
    return 1;
  }
  note_cached(call.now, shared);
  keep_value(call.now, shared);
  shared.is_received_by_hand = true;
  if (call.checks().is_on() && shared.owner >= 0 && shared.owner != call.ranks.rank) {
    const mpi_call over = call_for_reader(shared, shared.owner);
    log_transfer(over, shared, "reads", over.ranks.rank, false);
  }
  return 0;
}

void starpu_mpi_cached_receive_clear(starpu_data_handle_t handle) {
  const std::lock_guard held(submission_lock());
  forget_receipt(current_layer(), ensure_distribution(handle));
}

int starpu_mpi_cached_send(starpu_data_handle_t handle, int dest) {
  distribution& shared = ensure_distribution(handle);
  const mpi_call call = call_for_reader(shared, dest);
  const std::lock_guard held(submission_lock());
  given_copy* const copy = shared.copies.find_copy(call.ranks.process_of(dest));
  if (copy == nullptr) return 0;
  // A program asks this in order to skip the reader's tasks.
  given_copy::step pushed = copy->push();
  if (!pushed.notice || call.cluster().messages().is_closed()) return 1;
  if (shared.handle.partitioned || !call.now.runtime.plans().has_value(*shared.handle.target))
    pushed.hold = 0;
  serve_given_copy(call, shared, *copy, pushed, dest);
  return 1;
}

int starpu_mpi_cached_send_set(starpu_data_handle_t handle, int dest) {
  distribution& shared = ensure_distribution(handle);
  const mpi_call call = call_for_reader(shared, dest);
  const std::lock_guard held(submission_lock());
  if (!call.now.caches.load(std::memory_order_relaxed)) return 0;
  note_cached(call.now, shared);
  const auto [copy, is_new] = shared.copies.add_copy(call.ranks.process_of(dest));
  if (!is_new) serve_given_copy(call, shared, copy, copy.read_again(read_kind::fetch), dest);
  if (is_new && dest != call.ranks.rank) log_transfer(call, shared, "reads", dest, false);
  return is_new ? 0 : 1;
}

void starpu_mpi_cached_send_clear(starpu_data_handle_t handle) {
  const std::lock_guard held(submission_lock());
  ensure_distribution(handle).copies.keep_copies_if(
      [](int holder) { return holder == distribution::this_process; });
}

SIDUS_END_C_API

}  // namespace sidus::detail::capi
