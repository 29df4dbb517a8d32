#include "exec/admission.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/diagnostics.hpp"
#include "exec/subtask_registry.hpp"

namespace sidus::detail {
namespace {

/// Reductions have more than one private copy each only in one part in this many of the free budget.
constexpr std::size_t spare_for_copies = 8;

memory_amount amount_of(const data& target) {
  if (target.object != nullptr) return {.objects = 1};
  const std::size_t bytes = std::min(target.shape.packed_bytes(), most_counted_bytes);
  return {.bytes = bytes, .resident = target.paging ? 0 : bytes};
}

bool may_allocate(const node& task) {
  return !task.is(node_kind::hint) && !task.is(node_kind::event) && !task.is(node_kind::release);
}

/// Null unless the node's request has yet to be granted or go ahead.
admission_step* queued_request(const memory_ledger::entry& listed) {
  return listed.request && listed.request->state == admission_step::standing::queued ? listed.request.get()
                                                                                     : nullptr;
}

}  // namespace

admission::admission(const collaborators& with)
    : host_(with.host),
      values_(with.values),
      workers_(with.workers),
      scopes_(with.scopes),
      threads_(with.room.threads),
      ledger_(with.host, with.workers),
      watch_({lock_, ledger_, shedders_, with.host, with.accesses, with.events, with.room, with.scheduling,
              with.flow}) {}

void admission::note_creation(const data& target) {
  handles_.fetch_add(1, std::memory_order_relaxed);
  if (target.borrowed && target.root == &target) ledger_.note_borrowed(target.shape.packed_bytes());
}

void admission::note_end(const data& target) {
  handles_.fetch_sub(1, std::memory_order_relaxed);
  if (target.borrowed && target.root == &target) ledger_.note_returned(target.shape.packed_bytes());
}

bool admission::is_worth_counting(const data& target, bool is_scratch) const {
  if (target.borrowed || target.root != &target) return false;
  const memory_amount amount = amount_of(target);
  // There is no more scratch than there are running tasks, so only a small budget has to think of it.
  if (is_scratch) return amount.resident > host_.budget().aim / 64 / ledger_.concurrency();
  return amount.objects != 0 || amount.bytes >= (host_.is_strict() ? 1 : least_counted_bytes);
}

void admission::make_room(std::span<const use> uses) {
  if (shedders_.empty()) return;
  std::size_t bytes = 0;
  for (const use& each : uses) {
    if (each.target == nullptr) {
      const auto& shape = *static_cast<const scratch_shape*>(each.details);
      bytes += std::min(most_counted_bytes, std::accumulate(shape.extents, shape.extents + shape.rank,
                                                            shape.element_bytes, std::multiplies()));
      continue;
    }
    const data& root = *each.target->root;
    if (each.how == mode::scratch || each.how == mode::reduce) bytes += amount_of(*each.target).resident;
    if (each.how != mode::read && each.how != mode::scratch && !root.borrowed &&
        root.unclaimed.load(std::memory_order_relaxed))
      bytes += amount_of(root).resident;
  }
  if (const std::size_t missing = bytes != 0 ? excess(bytes) : 0; missing != 0) shedders_.shed(missing, true);
}

void admission::request(node& fresh) try {
  if (!may_allocate(fresh)) return;
  std::unique_lock held(lock_, std::defer_lock);
  memory_ledger::step_ptr wanted;
  std::vector<memory_share> transient;
  bool has_lasting = false;
  for (const node_access access : fresh.accesses()) {
    data& target = data_of(access);
    if (!target.unclaimed.load(std::memory_order_relaxed)) continue;
    // A subtask has its parent's buffer, though a later end or discard has already been promised that room.
    if (access.is_loose() && threads_.mine().cache.rule != nullptr) continue;
    if (!is_worth_counting(target, access.is_scratch())) {
      target.unclaimed.store(false, std::memory_order_relaxed);
      continue;
    }
    // The contributions to a reduction have claimed its private copies, so the folds do not.
    if (target.contributes_to != nullptr ? !access.reduces() : !access.writes()) continue;
    if (!held) held.lock();
    if (!target.unclaimed.load(std::memory_order_relaxed)) continue;

    const bool is_token = access.how() == mode::reduce;
    memory_claim* claim = target.claim.load(std::memory_order_relaxed);
    const bool has_all_copies = is_token && claim != nullptr && claim->shares.size() >= workers_.size();
    if (has_all_copies && claim->shares.back().request->state != admission_step::standing::queued) {
      target.unclaimed.store(false, std::memory_order_relaxed);
      continue;
    }
    if (!wanted) wanted = ledger_.open_request(scopes_.queue_of_running_body());
    const memory_share part{wanted, amount_of(target)};
    wanted->amount += part.amount;
    wanted->largest_buffer = std::max(wanted->largest_buffer, part.amount.bytes);
    // Any contribution may be the one that makes a copy, so later ones wait as long as the first do.
    if (access.is_scratch() || has_all_copies) {
      transient.push_back(part);
      continue;
    }
    has_lasting = true;
    if (claim == nullptr) target.claim.store(claim = new memory_claim, std::memory_order_relaxed);
    claim->shares.push_back(part);
    if (!is_token) target.unclaimed.store(false, std::memory_order_relaxed);
  }
  if (!wanted) return;

  wanted->is_scratch = !has_lasting;
  ledger_.submit_request(wanted, fresh);
  if (!transient.empty()) ledger_.add_release(fresh, std::move(transient), wanted->queue);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void admission::frees(node& fresh, data& target) try {
  if (target.claim.load(std::memory_order_relaxed) == nullptr) return;
  const std::lock_guard held(lock_);
  const std::unique_ptr<memory_claim> claim(target.claim.exchange(nullptr, std::memory_order_relaxed));
  if (!claim) return;
  target.unclaimed.store(true, std::memory_order_relaxed);
  ledger_.add_release(fresh, std::move(claim->shares), scopes_.queue_of_running_body());
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool admission::admit(node& ready) try {
  const std::lock_guard held(lock_);
  const memory_ledger::entry& listed = *ledger_.find(ready);
  if (listed.release && listed.release->amount.objects != 0 && ready.access_count == 1)
    ledger_.note_object(data_of(ready.accesses().front()).bytes());
  admission_step* const request = queued_request(listed);
  if (request == nullptr) return true;
  const bool is_next = ledger_.parked().empty() || ledger_.parked().begin()->first > request->number;
  // Without the watchdog, a parked node might never be let go.
  if ((is_next && ledger_.may_go_ahead(*request)) || !watch_.start()) {
    node_list none;
    ledger_.go_ahead(*request, none);
    return true;
  }
  ledger_.park(*request, ready);
  return false;
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool admission::try_admit(node& issuable) {
  const std::lock_guard held(lock_);
  admission_step* const request = queued_request(*ledger_.find(issuable));
  if (request == nullptr) return true;
  if (!ledger_.parked().empty() || !ledger_.may_go_ahead(*request)) return false;
  node_list none;
  ledger_.go_ahead(*request, none);
  return true;
}

void admission::finish(node& done, node_list& admitted, node_list& starved) try {
  const std::lock_guard held(lock_);
  if (ledger_.finish(done, admitted)) watch_.take_starved(starved);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool admission::allocate_now(node& starting) try {
  if (!may_allocate(starting)) return true;
  const bool has_buffers = std::ranges::all_of(starting.accesses(), [&](node_access access) {
    data& target = data_of(access);
    return !access.writes() || (target.status.load(std::memory_order_acquire) & data::on_host) != 0 ||
           values_.reserve_host(*target.root);
  });
  if (has_buffers && !watch_.has_hopeless()) return true;
  const std::lock_guard held(lock_);
  return watch_.lets_start(starting, has_buffers);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool admission::reserve(data& root) try {
  if (!values_.reserve_host(root)) return false;
  if (root.paging || !is_worth_counting(root, false)) return true;
  const std::lock_guard held(lock_);
  if (!root.unclaimed.exchange(false, std::memory_order_relaxed)) return true;
  const memory_ledger::step_ptr taken = ledger_.open_request(scopes_.queue_of_running_body());
  taken->amount = amount_of(root);
  root.claim.store(new memory_claim{{{taken, taken->amount}}}, std::memory_order_relaxed);
  ledger_.count_as_taken(*taken);
  return true;
} catch (const std::bad_alloc&) {
  out_of_memory();
}

std::size_t admission::sequential_bytes() {
  const std::lock_guard held(lock_);
  return ledger_.sequential_bytes();
}

std::size_t admission::excess(std::size_t bytes) {
  return less_or_zero(sequential_bytes() + bytes, ledger_.budget());
}

bool admission::has_spare(std::size_t bytes) {
  const std::lock_guard held(lock_);
  return ledger_.has_spare(bytes);
}

bool admission::is_crowded(std::size_t bytes) {
  const std::lock_guard held(lock_);
  return ledger_.is_crowded(bytes);
}

admission::copy_allowance admission::allow_copies(const data& target) {
  const std::size_t bytes = amount_of(target).bytes;
  if (!host_.is_strict() || values_.has_swap_space() || bytes == 0) return {workers_.size(), 0};
  const std::lock_guard held(lock_);
  // They stay until the reduction is closed, and nobody knows what the program will need before then.
  const std::size_t spare = less_or_zero(
      less_or_zero(ledger_.budget(), ledger_.sequential_bytes()) / spare_for_copies, extra_copy_bytes_);
  const std::size_t extra = std::min(spare / bytes, workers_.size() - 1);
  extra_copy_bytes_ += extra * bytes;
  return {extra + 1, extra * bytes};
}

void admission::return_copies(const copy_allowance& allowed) {
  if (allowed.extra_bytes == 0) return;
  const std::lock_guard held(lock_);
  extra_copy_bytes_ -= allowed.extra_bytes;
}

void admission::explain(stall_report& report) {
  const std::lock_guard held(lock_);
  for (const auto* waiting : {&ledger_.urgent(), &ledger_.parked()}) {
    if (waiting->empty()) continue;
    const admission_step& oldest = *waiting->begin()->second;
    report.cause(
        ref_to(*oldest.parked),
        fmt::format("{} waits for {} bytes of memory, as do {} others; earlier tasks have yet to free "
                    "{}, and the host's budget is {}",
                    describe_node(*oldest.parked), oldest.amount.bytes, waiting->size() - 1,
                    oldest.queue->behind.bytes, host_.budget().aim));
  }
}

}  // namespace sidus::detail
