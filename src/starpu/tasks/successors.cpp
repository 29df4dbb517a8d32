// The tasks that come directly after one.

#include <algorithm>
#include <unordered_set>

#include "graph/pinned_node.hpp"
#include "starpu/tasks/job.hpp"
#include "starpu/tasks/kernels.hpp"
#include "starpu/tasks/tags.hpp"

namespace sidus::detail::capi {
namespace {

/// Two tasks may share a successor that has yet to get its `starpu_task`.
constinit std::mutex successors_lock;

class successor_list {
 public:
  explicit successor_list(starpu_task& earlier) {
    std::unique_lock held(edges_lock());
    const job* own = earlier.starpu_private != nullptr ? &job_with_edges(earlier) : nullptr;
    if (own != nullptr) add_declared(own->ended);
    if (earlier.use_tag) {
      if (const signal* end = end_of_tag(earlier.tag_id)) add_declared(*end);
    }
    node* self = own != nullptr && own->was_submitted ? own->self : static_cast<node*>(earlier.sidus_private);
    const task_ref submitted = self != nullptr ? ref_to(*self) : task_ref{};
    held.unlock();
    const std::lock_guard alone(successors_lock);
    if (const pinned_node locked(submitted); locked.get() != nullptr) add_by_data(*locked.get());
  }

  std::vector<starpu_task*> tasks;

 private:
  void add(starpu_task* later) {
    if (later != nullptr && seen_.insert(later).second) tasks.push_back(later);
  }

  void add_declared(const signal& end) {
    for (const auto& group : end.successors) {
      if (group->opens != nullptr) add(group->opens->task);
    }
  }

  /// It looks through what is no C task, such as an acquire or a switch of views.
  void add_by_data(node& earlier) {
    std::vector<node*> between;
    const auto follow = [&](edge out) {
      node& later = out.successor();
      if (!is_launched(later) || !seen_.insert(&later).second) return;
      is_c_task(later) ? add(&task_of(operation_of<work>(later))) : between.push_back(&later);
    };
    edge_range(earlier).for_each(follow);
    while (!between.empty()) {
      node& next = *between.back();
      between.pop_back();
      current_edges(next).for_each(follow);
    }
  }

  std::unordered_set<const void*> seen_;
};

int report_successors(starpu_task* task, bool only_scheduled, std::span<starpu_task*> room,
                      const char* function = __builtin_FUNCTION()) {
  if (task == nullptr) refuse(function, "the task is NULL");
  std::vector<starpu_task*> found = guarded([&] { return successor_list(*task).tasks; }, function);
  if (only_scheduled)
    std::erase_if(
        found, [](starpu_task* each) { return lacks_kernel(*each) || each->execute_on_a_specific_worker; });
  if (room.empty()) return static_cast<int>(found.size());
  found.resize(std::min(found.size(), room.size()));
  std::ranges::copy(found, room.begin());
  return static_cast<int>(found.size());
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_task_get_task_succs(starpu_task* task, unsigned room, starpu_task* successors[]) {
  return report_successors(task, false, {successors, room});
}

int starpu_task_get_task_scheduled_succs(starpu_task* task, unsigned room, starpu_task* successors[]) {
  return report_successors(task, true, {successors, room});
}
