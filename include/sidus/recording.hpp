#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <source_location>
#include <utility>

#include <sidus/access.hpp>
#include <sidus/detail/export.hpp>
#include <sidus/error.hpp>
#include <sidus/handle.hpp>

namespace sidus {
namespace detail {
class recording_state;
}

/// One round of a loop, which `runtime::record` or `cluster::record` has kept for `replay`. Copies are the
/// same recording. It may be destroyed while its rounds run, and may outlive its handles and its runtime.
class SIDUS_API recording {
 public:
  /// Holds nothing, and cannot be replayed.
  recording() = default;

  /// How many of its tasks are now replayed inside CUDA graphs.
  [[nodiscard]] std::size_t tasks_in_graphs() const;

 private:
  friend struct detail::door;
  explicit recording(std::shared_ptr<detail::recording_state> kept) : state_(std::move(kept)) {}

  std::shared_ptr<detail::recording_state> state_;
};

/// Whether a replay may repeat what a CUDA body has enqueued, in place of calling the body again.
enum class graphs : std::uint8_t { where_possible, never };

/// Has `replay` stop once a value, which the recorded tasks set, converts to true: `until(converged, 1000)`.
template <class Flag>
struct until {
  /// The value is looked at after each `between_looks` rounds, and there are at most `limit` rounds.
  until(const Flag& stop, std::size_t limit, std::size_t between_looks = 1)
      : flag(stop), most_rounds(limit), every(between_looks) {}

  const Flag& flag;
  std::size_t most_rounds;
  std::size_t every;
};

namespace detail {

template <class Owner, class Flag>
std::size_t replay_until(Owner& owner, const recording& round, const until<Flag>& stop,
                         std::source_location where) {
  if (stop.every == 0) throw error("until() needs at least one round between its looks");
  std::size_t done = 0;
  while (done != stop.most_rounds) {
    const std::size_t rounds = std::min(stop.every, stop.most_rounds - done);
    owner.replay(round, rounds, where);
    done += rounds;
    if (*owner.acquire(read(stop.flag), where)) break;
  }
  return done;
}

}  // namespace detail
}  // namespace sidus
