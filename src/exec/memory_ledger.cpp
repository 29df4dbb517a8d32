#include "exec/memory_ledger.hpp"

#include <algorithm>

namespace sidus::detail {
namespace {

using step_standing = admission_step::standing;

constexpr std::size_t least_window = std::size_t{32} << 20;
/// So that every worker has one buffer in use, and the next on its way.
constexpr std::size_t buffers_per_worker = 2;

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

void memory_ledger::note_returned(std::size_t bytes) {
  // A C handle may have been given the program's buffer after its creation.
  std::size_t before = borrowed_bytes_.load(std::memory_order_relaxed);
  while (!borrowed_bytes_.compare_exchange_weak(before, less_or_zero(before, bytes),
                                                std::memory_order_relaxed)) {
  }
}

memory_ledger::step_ptr memory_ledger::enqueue(queue_ptr queue, bool is_release) {
  auto fresh = std::make_shared<step>();
  fresh->number = ++steps_;
  fresh->queue = std::move(queue);
  if (!fresh->queue) fresh->queue = program_;
  fresh->is_release = is_release;
  fresh->queue->steps.emplace_hint(fresh->queue->steps.end(), fresh->number, fresh);
  return fresh;
}

memory_ledger::step_ptr memory_ledger::open_request(queue_ptr queue) {
  if (program_->steps.empty()) sequential_peak_ = 0;
  return enqueue(std::move(queue), false);
}

void memory_ledger::count_request(const step& request) {
  sequential_ += request.amount;
  sequential_peak_ = std::max(sequential_peak_, sequential_.resident);
}

/// With others before it, the queue moves when a release runs. So no parked node is admitted here.
void memory_ledger::advance_if_alone(const step& added) {
  node_list none;
  if (added.queue->steps.size() == 1) advance(*added.queue, none);
}

void memory_ledger::submit_request(const step_ptr& request, node& fresh) {
  count_request(*request);
  advance_if_alone(*request);
  if (request->state == step_standing::queued) entry_for(fresh).request = request;
}

void memory_ledger::count_as_taken(step& request) {
  count_request(request);
  node_list none;
  go_ahead(request, none);
  advance_if_alone(request);
}

memory_ledger::entry& memory_ledger::entry_for(node& fresh) {
  fresh.needs_admission = true;
  fresh.slow_path = true;
  return entries_[&fresh];
}

const memory_ledger::entry* memory_ledger::find(const node& task) const {
  const auto listed = entries_.find(&task);
  return listed != entries_.end() ? &listed->second : nullptr;
}

void memory_ledger::add_release(node& fresh, std::vector<memory_share> shares, queue_ptr queue) {
  entry& listed = entry_for(fresh);
  if (!listed.release) listed.release = enqueue(std::move(queue), true);
  step& release = *listed.release;
  for (memory_share& each : shares) {
    release.amount += each.amount;
    if (release.state == step_standing::granted) release.queue->behind += each.amount;
    sequential_ -= each.amount;
    unreleased_ += each.amount;
    listed.freed.push_back(std::move(each));
  }
  if (release.state == step_standing::queued) advance_if_alone(release);
}

std::size_t memory_ledger::concurrency() const {
  // A device has several tasks in its streams.
  return workers_.size() + workers_.device_count();
}

std::size_t memory_ledger::budget() const { return less_or_zero(host_.budget().aim, host_.program_bytes()); }

std::size_t memory_ledger::weight(const memory_amount& amount) const {
  if (amount.objects == 0) return amount.bytes;
  // Until one object has ended, a budget that the user has set is not risked on a guess.
  const std::size_t guess = host_.is_strict() ? std::min(budget(), most_counted_bytes)
                                              : least_window / buffers_per_worker / concurrency();
  return amount.bytes + amount.objects * (object_bytes_ != 0 ? object_bytes_ : guess);
}

std::size_t memory_ledger::window(const step& request) const {
  const memory_amount& amount = request.amount;
  const std::size_t largest = std::max(request.largest_buffer, amount.objects != 0 ? object_bytes_ : 0);
  const std::size_t wanted =
      std::max({least_window, buffers_per_worker * concurrency() * largest,
                (sequential_.bytes + borrowed_bytes_.load(std::memory_order_relaxed)) / 2});
  // The two windows leave half of the free budget for what older bodies may yet submit. Scratch need not,
  // since it never waits for a later task to end it.
  return std::min(wanted, less_or_zero(budget(), sequential_peak_) / (request.is_scratch ? 2 : 4));
}

bool memory_ledger::fits(const step& request) const {
  return request.amount.resident == 0 ||
         granted_.resident + ahead_.resident + request.amount.resident <= budget();
}

bool memory_ledger::may_go_ahead(const step& request) const {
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

void memory_ledger::go_ahead(step& request, node_list& admitted) {
  request.state = step_standing::ahead;
  ahead_ += request.amount;
  unpark(request, admitted);
}

void memory_ledger::unpark(step& request, node_list& admitted) {
  if (request.parked == nullptr) return;
  (request.is_urgent ? urgent_ : parked_).erase(request.number);
  admitted.push(*std::exchange(request.parked, nullptr));
}

void memory_ledger::advance(admission_queue& queue, node_list& admitted) {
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

void memory_ledger::park(step& request, node& ready) {
  request.parked = &ready;
  parked_.emplace_hint(parked_.end(), request.number, &request);
}

void memory_ledger::reconsider(node_list& admitted) {
  advance(*program_, admitted);
  for (parked_steps* waiting : {&urgent_, &parked_}) {
    while (!waiting->empty() && may_go_ahead(*waiting->begin()->second))
      go_ahead(*waiting->begin()->second, admitted);
  }
}

void memory_ledger::make_urgent(step& request) {
  if (!std::exchange(request.is_urgent, true)) urgent_.insert(parked_.extract(request.number));
}

void memory_ledger::hurry(step& request) {
  make_urgent(request);
  urgent_limit_ = std::max(urgent_limit_, weight(ahead_) + std::max(window(request), weight(request.amount)));
}

void memory_ledger::narrow() {
  windows_ = 1;
  urgent_limit_ = 0;
}

void memory_ledger::note_object(std::size_t bytes) {
  object_bytes_ = std::max({bytes, object_bytes_ / 2, least_counted_bytes});
}

void memory_ledger::give_back(const memory_share& freed) {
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

bool memory_ledger::finish(node& done, node_list& admitted) {
  const auto listed = entries_.extract(&done);
  const step_ptr& release = listed.mapped().release;
  if (!release) return false;
  if (release->state == step_standing::granted) {
    release->queue->behind -= release->amount;
    has_freed_ = true;
  } else {
    release->queue->steps.erase(release->number);
  }
  for (const memory_share& each : listed.mapped().freed) give_back(each);
  if (release->queue != program_) advance(*release->queue, admitted);
  reconsider(admitted);
  return true;
}

bool memory_ledger::has_spare(std::size_t bytes) const {
  const std::size_t needed = std::max(program_->steps.empty() ? 0 : sequential_peak_, granted_.resident);
  return needed + ahead_.resident + host_.early_bytes() + bytes <= budget() && host_.is_within_aim(bytes);
}

bool memory_ledger::is_crowded(std::size_t bytes) const {
  step request;
  request.amount = {.bytes = bytes, .resident = bytes};
  request.largest_buffer = bytes;
  return !unreleased_.empty() && (weight(unreleased_) > window(request) ||
                                  sequential_.resident + unreleased_.resident + bytes > budget());
}

}  // namespace sidus::detail
