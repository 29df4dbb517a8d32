#include "exec/submission_capture.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"

namespace sidus::detail {

void refuse_in_recording(const label& call) {
  misuse(call.where,
         fmt::format("{} cannot be recorded; do it before record(), or between replays", call.text));
}

void require_not_recorded(const task& submitted, const label& call) {
  if (door::runtime_of(submitted) != recorded_task_serial) return;
  misuse(call.where, fmt::format("{} was given a recorded task, which stands for one in every round; only "
                                 "after(), in the same recording, takes that",
                                 call.text));
}

}  // namespace sidus::detail
