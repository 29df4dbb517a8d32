#pragma once

// Tags: names for points in the graph, which exist from their first mention. The caller holds `edges_lock`.

#include <functional>

#include "starpu/tasks/edges.hpp"

namespace sidus::detail::capi {

/// For the submission of a task with a tag, as `gate::pass`. A task that runs again `rearms` its tag.
[[nodiscard]] bool pass_tag(barrier& start, bool rearms);
/// `source` is the node whose end does it, if there is a trace.
void notify_tag(starpu_tag_t id, task_ref source, freed_holds& freed);

struct open_tag {
  starpu_tag_t id;
  const signal& end;
  bool has_task;
  bool is_awaited;
};
/// Visits the tags that are not done.
void for_each_open_tag(const std::function<void(const open_tag&)>& visit);

/// Null if the tag has never been mentioned.
[[nodiscard]] const signal* end_of_tag(starpu_tag_t id);
void forget_task_of_tag(const starpu_task& task);

}  // namespace sidus::detail::capi
