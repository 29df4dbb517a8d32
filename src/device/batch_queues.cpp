#include "device/batch_queues.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include <sidus/detail/batch_call.hpp>

#include "data/data.hpp"

namespace sidus::detail {
namespace {

// Nothing overtakes a batch, neither while the host prepares it nor in its stream.
constexpr double longest_batch_ns = 3e6;
constexpr double most_batch_tasks = 1024;
/// This many idle queues are kept, for what they have learned.
constexpr std::size_t idle_queues = 1024;

std::size_t tasks_that_fit(double task_ns) {
  return static_cast<std::size_t>(
      std::clamp(longest_batch_ns / std::max(task_ns, 1.0), 1.0, most_batch_tasks));
}

}  // namespace

void batch_queue::learn(std::size_t tasks, nanoseconds took) {
  const double each_ns = static_cast<double>(took.count()) / static_cast<double>(tasks);
  // A small batch is mostly latency, so it says little against a larger. A slow one may have loaded a
  // library.
  const std::size_t fit = tasks_that_fit(each_ns);
  const bool was_too_long = static_cast<double>(took.count()) > longest_batch_ns;
  limit_ = std::max(fit, was_too_long ? limit_ / 2 : limit_);
  const auto sample = static_cast<float>(each_ns);
  task_ns_ = sample < task_ns_ ? sample : task_ns_ + (std::min(sample, 2 * task_ns_ + 1) - task_ns_) / 4;
}

std::string_view batch_queues::describe(node& task) {
  const batch_type& type = *task.type->batches[static_cast<std::size_t>(kind_)];
  std::size_t length = 0;
  const std::size_t words = 2 + std::size_t{task.access_count} * (1 + max_rank);
  scratch_.resize(
      std::max(scratch_.size(), words * sizeof(std::size_t) + task.name_length + type.capture_bytes));
  const auto room_for = [&](std::size_t bytes) { return &scratch_[std::exchange(length, length + bytes)]; };
  const auto add = [&](std::size_t word) { std::memcpy(room_for(sizeof word), &word, sizeof word); };

  add(reinterpret_cast<std::uintptr_t>(task.type));
  add(std::size_t{task.access_count} << 32 | std::size_t{task.name_length} << 16 |
      task.notes().streams_on(kind_));
  std::ranges::copy(task.name(), room_for(task.name_length));
  if (type.capture_bytes != 0) type.copy_captures(task.closure(), room_for(type.capture_bytes));
  for (const node_access access : task.accesses()) {
    const data& target = data_of(access);
    add(target.bytes());
    for (std::size_t d = 0; d != target.shape.rank(); ++d) add(target.shape.extents()[d]);
  }
  return {scratch_.data(), length};
}

batch_queue& batch_queues::queue_of(node& task) {
  const std::string_view key = describe(task);
  if (last_ != nullptr && last_->first == key) return last_->second;
  if (queues_.size() >= forget_at_) forget_idle_queues();
  const auto [found, is_new] = queues_.try_emplace(key_ = key);
  if (is_new) {
    found->second.task_ns_ = task.expected_ns;
    found->second.limit_ = tasks_that_fit(task.expected_ns);
  }
  last_ = &*found;
  return found->second;
}

void batch_queues::forget_idle_queues() {
  last_ = nullptr;
  std::erase_if(queues_, [](const auto& each) {
    const batch_queue& queue = each.second;
    return queue.front_.task == nullptr && !queue.is_open_ && queue.batches_ == 0;
  });
  forget_at_ = 2 * queues_.size() + idle_queues;
}

void batch_queues::push_alike(node& task) try {
  batch_queue& queue = queue_of(task);
  const turn order = task_backlog::admit(task, queue.rest_.size());
  if (queue.front_.task != nullptr && order < queue.front_.order) withdraw_front(queue);
  put_back(queue, task);
  if (queue.front_.task == nullptr && !queue.is_open_) offer(queue);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void batch_queues::set_front(batch_queue& queue, node& task) {
  fronts_.emplace(&task, &queue);
  backlog_.push(task);
  queue.front_ = {task_backlog::order_of(task), &task};
}

void batch_queues::withdraw_front(batch_queue& queue) {
  if (queue.front_.task == nullptr) return;
  backlog_.erase(*queue.front_.task);
  fronts_.erase(queue.front_.task);
  put_back(queue, *std::exchange(queue.front_, {}).task);
}

void batch_queues::put_back(batch_queue& queue, node& task) {
  queue.rest_.push_back({task_backlog::order_of(task), &task});
  std::ranges::push_heap(queue.rest_, std::less());
}

void batch_queues::replace_front(node& popped) {
  batch_queue& queue = *fronts_.extract(&popped).mapped();
  queue.front_ = {};
  offer(queue);
}

void batch_queues::open(batch_queue& queue) {
  withdraw_front(queue);
  if (std::exchange(queue.is_held_, false)) std::erase(held_, &queue);
  queue.is_open_ = true;
}

node* batch_queues::take(batch_queue& queue) {
  if (queue.rest_.empty()) return nullptr;
  std::ranges::pop_heap(queue.rest_, std::less());
  node* const task = queue.rest_.back().task;
  queue.rest_.pop_back();
  return task;
}

void batch_queues::close(batch_queue& queue) {
  queue.is_open_ = false;
  offer(queue);
}

void batch_queues::offer(batch_queue& queue) {
  const bool holds = queue.batches_ != 0 && !queue.rest_.empty() && queue.rest_.size() < queue.limit_ &&
                     queue.rest_.front().order.priority <= queue.priority_;
  if (std::exchange(queue.is_held_, holds) != holds) {
    holds ? held_.push_back(&queue) : void(std::erase(held_, &queue));
  }
  if (node* next = holds ? nullptr : take(queue)) set_front(queue, *next);
}

bool batch_queues::release_held() {
  if (held_.empty()) return false;
  batch_queue& longest =
      **std::ranges::max_element(held_, {}, [](const batch_queue* each) { return each->rest_.size(); });
  longest.is_held_ = false;
  std::erase(held_, &longest);
  set_front(longest, *take(longest));
  return true;
}

batch_queue& batch_queues::begin_batch(node& leader) {
  batch_queue& queue = queue_of(leader);
  ++queue.batches_;
  queue.priority_ = leader.priority;
  return queue;
}

void batch_queues::end_batch(batch_queue& queue) {
  --queue.batches_;
  if (queue.is_held_) offer(queue);
}

}  // namespace sidus::detail
