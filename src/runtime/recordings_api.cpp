// The compiled half of <sidus/recording.hpp>.

#include <sidus/recording.hpp>

#include "base/diagnostics.hpp"
#include "replay/recording_registry.hpp"
#include "replay/recording_state.hpp"
#include "runtime/engine.hpp"

namespace sidus {

std::size_t recording::tasks_in_graphs() const { return state_ ? state_->tasks_in_graphs() : 0; }

recording runtime::record(const std::function<void()>& submit_round, graphs use, std::source_location where) {
  auto made = std::make_shared<detail::recording_state>(state_, state_->recordings(), nullptr, use);
  made->record(submit_round, where);
  return detail::door::make<recording>(std::move(made));
}

void runtime::replay(const recording& round, std::size_t rounds, std::source_location where) {
  detail::recording_state* const kept = detail::door::inside(round);
  if (kept == nullptr) detail::misuse(where, "replay() was given an empty or moved-from recording");
  if (&kept->registry() != &state_->recordings())
    detail::misuse(where, "replay() was given a recording of another runtime");
  if (kept->layer() != nullptr)
    detail::misuse(where, "a cluster has made this recording, and must replay it");
  kept->replay(rounds, where);
}

}  // namespace sidus
