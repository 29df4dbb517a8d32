// Requests, releases and the rules that admit a node. admission_checks.cpp has the watchdog's part.

#include "exec/admission.hpp"

#include <algorithm>
#include <numeric>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {

/// The requests that a handle's buffers are part of. A reduction's token has one for each private copy.
struct memory_claim {
  std::vector<admission::share> shares;
};

namespace {

using step_standing = admission_step::standing;

constexpr std::size_t least_window = std::size_t{32} << 20;
/// So that every worker has one buffer in use, and the next on its way.
constexpr std::size_t buffers_per_worker = 2;
/// A smaller buffer weighs no more than its handle and its tasks, which back-pressure bounds.
constexpr std::size_t least_counted_bytes = 1024;
/// Reductions have more than one private copy each only in one part in this many of the free budget.
constexpr std::size_t spare_for_copies = 8;
/// No machine has this much, and sums of such sizes do not wrap.
constexpr std::size_t most_counted_bytes = std::size_t{1} << 48;

std::size_t less_or_zero(std::size_t from, std::size_t taken) { return from - std::min(from, taken); }

memory_amount amount_of(const data& target) {
  if (target.object != nullptr) return {.objects = 1};
  const std::size_t bytes = std::min(target.shape.packed_bytes(), most_counted_bytes);
  return {.bytes = bytes, .resident = target.paging ? 0 : bytes};
}

bool may_allocate(const node& task) {
  if (!task.type->internal) return true;
  const auto& type = *static_cast<const operation_type*>(task.type);
  return !type.hint && !type.only_orders && !type.drops_value;
}

}  // namespace

void memory_amount::operator+=(const memory_amount& more) {
  bytes += more.bytes;
  resident += more.resident;
  objects += more.objects;
}

void memory_amount::operator-=(const memory_amount& less) {
  bytes -= less.bytes;
  resident -= less.resident;
  objects -= less.objects;
}

admission::admission(engine& runtime) : runtime_(runtime) {
  runtime.scheduling().checks().set_check([&runtime] { return runtime.check_memory(); });
}

admission::~admission() = default;

void admission::note_creation(const data& target) {
  handles_.fetch_add(1, std::memory_order_relaxed);
  if (target.borrowed && target.root == &target)
    borrowed_bytes_.fetch_add(target.shape.packed_bytes(), std::memory_order_relaxed);
}

void admission::note_end(const data& target) {
  handles_.fetch_sub(1, std::memory_order_relaxed);
  if (!target.borrowed || target.root != &target) return;
  // A C handle may have been given the program's buffer after its creation.
  std::size_t before = borrowed_bytes_.load(std::memory_order_relaxed);
  while (!borrowed_bytes_.compare_exchange_weak(before, less_or_zero(before, target.shape.packed_bytes()),
                                                std::memory_order_relaxed)) {
  }
}

bool admission::is_worth_counting(const data& target, bool is_scratch) const {
  if (target.borrowed || target.root != &target) return false;
  const host_memory& host = runtime_.host();
  const memory_amount amount = amount_of(target);
  // There is no more scratch than there are running tasks, so only a small budget has to think of it.
  if (is_scratch) return amount.resident > host.budget().aim / 64 / worker_count();
  return amount.objects != 0 || amount.bytes >= (host.is_strict() ? 1 : least_counted_bytes);
}

void admission::make_room(std::span<const use> uses) {
  if (!has_shedders_.load(std::memory_order_relaxed)) return;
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
  if (const std::size_t missing = bytes != 0 ? excess(bytes) : 0; missing != 0) shed(missing, true);
}

bool admission::shed(std::size_t missing_bytes, bool at_submission) {
  const std::shared_lock held(shedders_lock_);
  bool has_shed = false;
  for (const auto& [key, each] : shedders_) has_shed = each(missing_bytes, at_submission) || has_shed;
  return has_shed;
}

void admission::request(node& fresh) try {
  if (!may_allocate(fresh)) return;
  std::unique_lock held(lock_, std::defer_lock);
  step_ptr wanted;
  std::vector<share> transient;
  bool has_lasting = false;
  for (const node_access access : fresh.accesses()) {
    data& target = data_of(access);
    if (!target.unclaimed.load(std::memory_order_relaxed)) continue;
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
    const bool has_all_copies = is_token && claim != nullptr && claim->shares.size() >= runtime_.copy_slots();
    if (has_all_copies && claim->shares.back().request->state != step_standing::queued) {
      target.unclaimed.store(false, std::memory_order_relaxed);
      continue;
    }
    if (!wanted) {
      if (program_->steps.empty()) sequential_peak_ = 0;
      wanted = enqueue(false);
    }
    const share part{wanted, amount_of(target)};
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
  sequential_ += wanted->amount;
  sequential_peak_ = std::max(sequential_peak_, sequential_.resident);
  // With others before it, the queue moves when a release runs. So no parked node is admitted here.
  node_list none;
  if (wanted->queue->steps.size() == 1) advance(*wanted->queue, none);
  if (wanted->state == step_standing::queued) entry_for(fresh).request = wanted;
  if (!transient.empty()) add_release(entry_for(fresh), std::move(transient));
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void admission::frees(node& fresh, data& target) try {
  if (target.claim.load(std::memory_order_relaxed) == nullptr) return;
  const std::lock_guard held(lock_);
  const std::unique_ptr<memory_claim> claim(target.claim.exchange(nullptr, std::memory_order_relaxed));
  if (!claim) return;
  target.unclaimed.store(true, std::memory_order_relaxed);
  add_release(entry_for(fresh), std::move(claim->shares));
} catch (const std::bad_alloc&) {
  out_of_memory();
}

admission::step_ptr admission::enqueue(bool is_release) {
  auto fresh = std::make_shared<step>();
  fresh->number = ++steps_;
  fresh->queue = runtime_.nested().queue_of_running_body();
  if (!fresh->queue) fresh->queue = program_;
  fresh->is_release = is_release;
  fresh->queue->steps.emplace_hint(fresh->queue->steps.end(), fresh->number, fresh);
  return fresh;
}

admission::entry& admission::entry_for(node& fresh) {
  fresh.needs_admission = true;
  fresh.slow_path = true;
  return entries_[&fresh];
}

void admission::add_release(entry& listed, std::vector<share> shares) {
  if (!listed.release) listed.release = enqueue(true);
  step& release = *listed.release;
  for (share& each : shares) {
    release.amount += each.amount;
    if (release.state == step_standing::granted) release.queue->behind += each.amount;
    sequential_ -= each.amount;
    unreleased_ += each.amount;
    listed.freed.push_back(std::move(each));
  }
  node_list none;
  if (release.state == step_standing::queued && release.queue->steps.size() == 1)
    advance(*release.queue, none);
}

std::size_t admission::worker_count() const {
  // A device has several tasks in its streams.
  return static_cast<std::size_t>(runtime_.workers(processor::cpu)) + 2 * runtime_.device_count();
}

std::size_t admission::budget() const {
  const host_memory& host = runtime_.host();
  return less_or_zero(host.budget().aim, host.program_bytes());
}

std::size_t admission::weight(const memory_amount& amount) const {
  if (amount.objects == 0) return amount.bytes;
  // Until one object has ended, a budget that the user has set is not risked on a guess.
  const std::size_t guess = runtime_.host().is_strict() ? std::min(budget(), most_counted_bytes)
                                                        : least_window / buffers_per_worker / worker_count();
  return amount.bytes + amount.objects * (object_bytes_ != 0 ? object_bytes_ : guess);
}

std::size_t admission::window(const step& request) const {
  const memory_amount& amount = request.amount;
  const std::size_t largest = std::max(request.largest_buffer, amount.objects != 0 ? object_bytes_ : 0);
  const std::size_t wanted =
      std::max({least_window, buffers_per_worker * worker_count() * largest,
                (sequential_.bytes + borrowed_bytes_.load(std::memory_order_relaxed)) / 2});
  // The two windows leave half of the free budget for what older bodies may yet submit. Scratch need not,
  // since it never waits for a later task to end it.
  return std::min(wanted, less_or_zero(budget(), sequential_peak_) / (request.is_scratch ? 2 : 4));
}

bool admission::fits(const step& request) const {
  return request.amount.resident == 0 ||
         granted_.resident + ahead_.resident + request.amount.resident <= budget();
}

bool admission::may_go_ahead(const step& request) const {
  const std::size_t wanted = weight(request.amount);
  const std::size_t usual = window(request);
  // Beyond the first, a window is never too small for the request.
  std::size_t limit = usual + static_cast<std::size_t>(windows_ - 1) * std::max(usual, wanted);
  if (request.is_urgent) limit = std::max({limit, 2 * usual, urgent_limit_});
  const bool is_oldest = request.queue->steps.begin()->first == request.number;
  const bool spares_older = request.amount.resident == 0 || is_oldest ||
                            sequential_peak_ + ahead_.resident + request.amount.resident <= budget();
  return weight(ahead_) + wanted <= limit && fits(request) && spares_older;
}

void admission::go_ahead(step& request, node_list& admitted) {
  request.state = step_standing::ahead;
  ahead_ += request.amount;
  unpark(request, admitted);
}

void admission::unpark(step& request, node_list& admitted) {
  if (request.parked == nullptr) return;
  (request.is_urgent ? urgent_ : parked_).erase(request.number);
  admitted.push(*std::exchange(request.parked, nullptr));
}

void admission::advance(admission_queue& queue, node_list& admitted) {
  for (; !queue.steps.empty(); queue.steps.erase(queue.steps.begin())) {
    step& oldest = *queue.steps.begin()->second;
    if (oldest.is_release) {
      queue.behind += oldest.amount;
    } else {
      const bool is_ahead = oldest.state == step_standing::ahead;
      if (!queue.behind.empty() && (weight(queue.behind) > window(oldest) || (!is_ahead && !fits(oldest))))
        return;
      if (is_ahead) ahead_ -= oldest.amount;
      granted_ += oldest.amount;
      unpark(oldest, admitted);
    }
    oldest.state = step_standing::granted;
  }
}

void admission::admit_parked(node_list& admitted) {
  for (parked_steps* waiting : {&urgent_, &parked_}) {
    while (!waiting->empty() && may_go_ahead(*waiting->begin()->second))
      go_ahead(*waiting->begin()->second, admitted);
  }
}

void admission::make_urgent(step& request) {
  if (!std::exchange(request.is_urgent, true)) urgent_.insert(parked_.extract(request.number));
}

bool admission::start_watching() {
  if (is_watched_) return true;
  checked_at_ = active_at_ = clock::now();
  return is_watched_ = runtime_.scheduling().checks().wake();
}

bool admission::admit(node& ready) try {
  const std::lock_guard held(lock_);
  const entry& listed = entries_.at(&ready);
  if (listed.release && listed.release->amount.objects != 0 && ready.access_count == 1) {
    const std::size_t seen = data_of(ready.accesses().front()).bytes();
    object_bytes_ = std::max({seen, object_bytes_ / 2, least_counted_bytes});
  }
  step* const request = listed.request.get();
  if (request == nullptr || request->state != step_standing::queued) return true;
  // Without the watchdog, a parked node might never be let go.
  if (((parked_.empty() || parked_.begin()->first > request->number) && may_go_ahead(*request)) ||
      !start_watching()) {
    node_list none;
    go_ahead(*request, none);
    return true;
  }
  request->parked = &ready;
  parked_.emplace_hint(parked_.end(), request->number, request);
  return false;
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool admission::try_admit(node& issuable) {
  const std::lock_guard held(lock_);
  step* const request = entries_.at(&issuable).request.get();
  if (request == nullptr || request->state != step_standing::queued) return true;
  if (!parked_.empty() || !may_go_ahead(*request)) return false;
  node_list none;
  go_ahead(*request, none);
  return true;
}

void admission::give_back(const share& freed) {
  step& request = *freed.request;
  request.amount -= freed.amount;
  unreleased_ -= freed.amount;
  if (request.state == step_standing::granted) granted_ -= freed.amount;
  if (request.state != step_standing::ahead) return;
  ahead_ -= freed.amount;
  if (!request.amount.empty()) return;
  request.queue->steps.erase(request.number);
  // The next request is probably the next step of the same loop, which can go on as this one did.
  const auto next = request.is_urgent ? parked_.upper_bound(request.number) : parked_.end();
  if (next != parked_.end()) make_urgent(*next->second);
}

void admission::finish(node& done, node_list& admitted, node_list& starved) try {
  const std::lock_guard held(lock_);
  const auto listed = entries_.extract(&done);
  const step_ptr& release = listed.mapped().release;
  if (!release) return;
  if (release->state == step_standing::granted) {
    release->queue->behind -= release->amount;
    has_freed_ = true;
  } else {
    release->queue->steps.erase(release->number);
  }
  for (const share& each : listed.mapped().freed) give_back(each);
  advance(*release->queue, admitted);
  if (release->queue != program_) advance(*program_, admitted);
  admit_parked(admitted);
  for (node* each : starved_) starved.push(*each);
  starved_.clear();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool admission::allocate(node& starting) try {
  if (!may_allocate(starting)) return true;
  const bool has_buffers = std::ranges::all_of(starting.accesses(), [&](node_access access) {
    data& target = data_of(access);
    return !access.writes() || (target.status.load(std::memory_order_acquire) & data::on_host) != 0 ||
           runtime_.values().reserve_host(*target.root);
  });
  if (has_buffers && !has_hopeless_.load(std::memory_order_relaxed)) return true;
  const std::lock_guard held(lock_);
  const bool is_hopeless = hopeless_.erase(ref_to(starting)) != 0;
  if (!is_hopeless) std::erase_if(hopeless_, is_done);
  has_hopeless_.store(!hopeless_.empty(), std::memory_order_relaxed);
  if (has_buffers || is_hopeless || (unreleased_.empty() && !has_shedders_.load()) || !start_watching())
    return true;
  starved_.push_back(&starting);
  return false;
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool admission::reserve(data& root) try {
  if (!runtime_.values().reserve_host(root)) return false;
  if (root.paging || !is_worth_counting(root, false)) return true;
  const std::lock_guard held(lock_);
  if (!root.unclaimed.exchange(false, std::memory_order_relaxed)) return true;
  if (program_->steps.empty()) sequential_peak_ = 0;
  const step_ptr taken = enqueue(false);
  taken->amount = amount_of(root);
  root.claim.store(new memory_claim{{{taken, taken->amount}}}, std::memory_order_relaxed);
  sequential_ += taken->amount;
  sequential_peak_ = std::max(sequential_peak_, sequential_.resident);
  node_list none;
  go_ahead(*taken, none);
  if (taken->queue->steps.size() == 1) advance(*taken->queue, none);
  return true;
} catch (const std::bad_alloc&) {
  out_of_memory();
}

std::size_t admission::sequential_bytes() {
  const std::lock_guard held(lock_);
  return sequential_.resident;
}

std::size_t admission::excess(std::size_t bytes) {
  return less_or_zero(sequential_bytes() + bytes, budget());
}

bool admission::has_spare(std::size_t bytes) {
  const host_memory& host = runtime_.host();
  const std::lock_guard held(lock_);
  const std::size_t needed = std::max(program_->steps.empty() ? 0 : sequential_peak_, granted_.resident);
  return needed + ahead_.resident + host.early_bytes() + bytes <= budget() && host.is_within_aim(bytes);
}

bool admission::is_crowded(std::size_t bytes) {
  step request;
  request.amount = {.bytes = bytes, .resident = bytes};
  request.largest_buffer = bytes;
  const std::lock_guard held(lock_);
  return !unreleased_.empty() && (weight(unreleased_) > window(request) ||
                                  sequential_.resident + unreleased_.resident + bytes > budget());
}

admission::copy_allowance admission::allow_copies(const data& target) {
  const std::size_t bytes = amount_of(target).bytes;
  if (!runtime_.host().is_strict() || runtime_.values().has_swap_space() || bytes == 0)
    return {runtime_.copy_slots(), 0};
  const std::lock_guard held(lock_);
  // They stay until the reduction is closed, and nobody knows what the program will need before then.
  const std::size_t spare =
      less_or_zero(less_or_zero(budget(), sequential_.resident) / spare_for_copies, extra_copy_bytes_);
  const std::size_t extra = std::min(spare / bytes, runtime_.copy_slots() - 1);
  extra_copy_bytes_ += extra * bytes;
  return {extra + 1, extra * bytes};
}

void admission::return_copies(const copy_allowance& allowed) {
  if (allowed.extra_bytes == 0) return;
  const std::lock_guard held(lock_);
  extra_copy_bytes_ -= allowed.extra_bytes;
}

void admission::add_shedder(const void* key, shedder added) {
  const std::lock_guard held(shedders_lock_);
  shedders_[key] = std::move(added);
  has_shedders_.store(true);
}

void admission::remove_shedder(const void* key) {
  const std::lock_guard held(shedders_lock_);
  shedders_.erase(key);
  has_shedders_.store(!shedders_.empty());
}

}  // namespace sidus::detail
