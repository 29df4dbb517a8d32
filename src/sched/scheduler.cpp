#include "sched/scheduler.hpp"

#include <limits>

namespace sidus::detail {

scheduler::scheduler(const settings& wanted, const scheduler_context& context, const device_info& host,
                     const core_plan& plan)
    : cpu_count_(static_cast<int>(plan.workers.size())),
      placement_(wanted, [this](node& task) { return options_of(task); }),
      cpus_(context.flow, context.room, context.beds, context.polled) {
  placement_.add_place(host, cpu_count_, {host.memory_bytes, host.largest_buffer});
}

void scheduler::add_device(const device_info& about, footprint room, device_queue& queue) {
  devices_.push_back({about.kind, room, &queue});
  placement_.add_place(about, 1, room);
}

void scheduler::start(const core_plan& plan) {
  placement_.start();
  cpus_.start(plan.workers);
}

void scheduler::stop() {
  cpus_.stop();
  placement_.stop();
}

placement::options scheduler::options_of(node& task) const {
  const footprint needed = footprint_of(task);
  std::uint32_t able = task.processors & bit(processor::cpu);
  std::uint32_t fitting = able;
  for (std::size_t index = 0; index != devices_.size(); ++index) {
    if ((task.processors & bit(devices_[index].kind)) == 0) continue;
    able |= 2U << index;
    if (needed.fits(devices_[index].room)) fitting |= 2U << index;
  }
  return {fitting != 0 ? fitting : able, cpu_count_};
}

void scheduler::push(thread_state& me, node& task) {
  if (!task.has_device_body() || placement_.place(task)) resume(me, task);
}

bool scheduler::push_ahead(thread_state& me, node& task, memory_id device) {
  if (!placement_.place_ahead(task, device)) return false;
  task.ahead = true;
  resume(me, task);
  return true;
}

void scheduler::resume(thread_state& me, node& task) {
  if (task.place == memory_id::host) {
    cpus_.push(me, task);
  } else {
    devices_[static_cast<std::size_t>(task.place) - 1].queue->push(me, task);
  }
}

void scheduler::finished(thread_state& me, node& task, nanoseconds took) {
  if (task.model == nullptr) return;
  for (node_list placed = placement_.finished(task, took); node* next = placed.pop();) resume(me, *next);
}

}  // namespace sidus::detail
