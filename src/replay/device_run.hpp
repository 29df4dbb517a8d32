#pragma once

// Recorded tasks of one device, which each round submits as a single node that names all their handles.
//
// The node's body calls their bodies in order, always in the same stream. Once it has done that twice with
// the same buffers, so that libraries have made their workspaces, it captures what they enqueue, and from
// then on launches that graph. It goes back to calling them whenever a buffer has moved, a value has failed
// or tasks are being cancelled, and then skips and fails just those that the engine would.
//
// The run has its handles to itself, so a contribution to a reduction adds straight to the handle.

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "driver/driver.hpp"
#include "replay/recorded_step.hpp"
#include "replay/replay_parts.hpp"

namespace sidus::detail {

class device_run : public std::enable_shared_from_this<device_run> {
 public:
  /// The steps are tasks that can be merged, and discards that `plan_runs` has put before them.
  device_run(const replay_parts& parts, step_list steps, worker place, bool may_capture);

  [[nodiscard]] const step_list& steps() const { return steps_; }
  [[nodiscard]] worker place() const { return place_; }
  /// The handles whose first use is a contribution. The node reads them, though its tasks could do without.
  [[nodiscard]] std::span<data* const> totals() const { return totals_; }
  /// Submits one round's node through `submit`.
  task submit_through(const std::function<task(const submission&)>& submit);

  /// Whether it has yet to find out if it can be captured.
  [[nodiscard]] bool is_warming_up() const { return state_.load() == state::warming_up; }
  /// Whether some of its steps have lost `is_capturable`, so that the others had better be grouped again.
  [[nodiscard]] bool is_spoiled() const { return state_.load() == state::spoiled; }
  [[nodiscard]] std::size_t tasks_in_graph() const { return state_.load() == state::captured ? tasks_ : 0; }

 private:
  enum class state : std::uint8_t { warming_up, captured, uncaptured, spoiled };
  struct round;
  /// Where a step's uses are among the node's accesses.
  struct member {
    std::vector<std::size_t> slots;
    /// The uses that reduce into a handle which has no value then.
    std::vector<std::size_t> starts;
  };

  void issue(round& now, stream& line, const binding* const* bindings);
  /// Returns how many tasks have failed or been skipped.
  std::size_t call_each(round& now, stream& line, const binding* const* bindings);
  void call(std::size_t step, stream& line, const binding* const* bindings) const;
  void start_reductions(std::size_t step, stream& line, const binding* const* bindings) const;
  /// Null if these steps cannot be repeated as a graph. Nothing is enqueued.
  [[nodiscard]] std::unique_ptr<captured_work> capture(std::size_t first, std::size_t last, stream& line,
                                                       const binding* const* bindings) const;
  void try_to_capture(stream& line, const binding* const* bindings);

  const replay_parts& parts_;
  const step_list steps_;
  const worker place_;
  std::string name_;
  int priority_ = 0;
  std::size_t tasks_ = 0;
  std::vector<use> uses_;
  std::vector<data*> totals_;
  std::vector<member> members_;
  std::atomic<state> state_;

  // Only the node's body touches these, and a device calls one such body at a time.
  /// Those of the last call, and how many calls in a row have had them.
  std::vector<void*> buffers_;
  unsigned calls_with_buffers_ = 0;
  std::unique_ptr<captured_work> graph_;
};

}  // namespace sidus::detail
