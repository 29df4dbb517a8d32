#pragma once

// Adds the time of a task to the meters of its handles. A task's time is shared among the watched handles
// that it writes or, if it writes nothing, among those that it reads. A child that is not watched itself
// stands for its root. Such a task takes the slow path, so that no other is ever asked.

#include "data/data.hpp"

namespace sidus::detail {

template <class Visit>
void for_each_meter(node& task, Visit visit) {
  const auto is_shared = [](node_access each) { return !each.is_scratch() && !each.reduces(); };
  const bool writes = std::ranges::any_of(task.accesses(),
                                          [&](node_access each) { return is_shared(each) && each.writes(); });
  for (const node_access each : task.accesses()) {
    if (!is_shared(each) || !(writes ? each.writes() : each.reads())) continue;
    for (data* candidate : {&data_of(each), data_of(each).root}) {
      if (candidate->meter.watchers.load(std::memory_order_relaxed) == 0) continue;
      visit(candidate->meter);
      break;
    }
  }
}

[[nodiscard]] inline int count_meters(node& task) {
  int count = 0;
  if (task.is(node_kind::task)) for_each_meter(task, [&](time_meter& /*meter*/) { ++count; });
  return count;
}

[[nodiscard]] inline bool is_metered(node& task) { return task.slow_path && count_meters(task) != 0; }

inline void add_to_meters(node& task, std::atomic<std::int64_t> time_meter::*total, nanoseconds took) {
  const int count = task.slow_path ? count_meters(task) : 0;
  if (count == 0) return;
  for_each_meter(task, [&](time_meter& meter) {
    (meter.*total).fetch_add(took.count() / count, std::memory_order_relaxed);
  });
}

}  // namespace sidus::detail
