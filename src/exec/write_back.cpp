#include "exec/write_back.hpp"

#include <algorithm>
#include <vector>

#include "plan/plan_session.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

bool is_only_on_devices(const data& target) {
  const std::uint32_t status = target.status.load(std::memory_order_acquire);
  return (status & (data::on_host | data::failed)) == 0 && (status & ~data::writing_back) != 0;
}

/// A reader on the host that does nothing, and asks for nothing if the handle has no value.
struct write_back_operation {
  static constexpr bool is_hint = true;

  [[nodiscard]] bool streams() const { return !is_only_on_devices(*target); }
  bool start(engine& runtime, node& self, const failure_ptr& failed_input) const {
    if (failed_input) runtime.failures().blame_unless_reported(ref_to(self), failed_input);
    return true;
  }

  data* target;
};

/// The write-backs of one wait.
class write_back_batch {
 public:
  write_back_batch(engine& runtime, std::source_location where) : runtime_(runtime), where_(where) {}

  /// Links a write-back unless the handle's memory is up to date, and returns false if it is. A handle that
  /// another waiter is seeing to is not, so that neither waiter returns early.
  bool add(planner::session& turn, data& target) {
    if (target.plan && target.plan->orphaned) return false;
    const bool folds = target.plan && target.plan->reducing;
    const std::vector<task_ref> users = current_group(target);
    const bool is_written = !is_released(users.back());
    if (!folds && !is_written && !is_only_on_devices(target)) return false;
    // The tasks have ended, so what is left is an acquire or another thread's. A fold would wait for it.
    if (folds && runtime_.has_host_accesses() && planner::session::is_busy(target, true)) return true;
    turn.mark(target);
    turn.clear_way(target, mode::read);
    write_back_operation operation{&target};
    const use what{&target, mode::read};
    const linked_node linked = runtime_.link_unchecked(
        {label("write back", where_), &type_of_operation<write_back_operation>, &operation, {&what, 1}, 0},
        0);
    linked.self.uncounted = is_written;
    turn.linked().push_back(linked);
    (is_written ? behind_writers_ : unhindered_).push_back(ref_to(linked.self));
    return true;
  }

  /// Comes after the session, which launches the nodes.
  failure_ptr wait() {
    for (const task_ref each : unhindered_) runtime_.wait_for(each);
    // The writer may be an acquire whose holder is waiting for this thread.
    for (const task_ref each : behind_writers_)
      runtime_.wait_until([&] { return is_done(each) || runtime_.has_host_accesses(); }, wait_style::polling);
    failure_ptr first;
    for (const task_ref each : unhindered_) keep_gravest(first, runtime_.failures().failure_of(each));
    return first;
  }

 private:
  engine& runtime_;
  std::source_location where_;
  std::vector<task_ref> unhindered_;
  std::vector<task_ref> behind_writers_;
};

}  // namespace

failure_ptr write_back_all(engine& runtime, std::source_location where) try {
  outdated_handles& outdated = runtime.values().outdated();
  if (outdated.empty()) return nullptr;
  write_back_batch batch(runtime, where);
  {
    planner::session turn(runtime.plans());
    outdated.filter([&](data& target) { return batch.add(turn, target); });
  }
  return batch.wait();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

failure_ptr write_back_one(engine& runtime, data& target, std::source_location where) try {
  if (!target.updated_by_waits || !is_only_on_devices(target)) return nullptr;
  write_back_batch batch(runtime, where);
  {
    planner::session turn(runtime.plans());
    batch.add(turn, target);
  }
  return batch.wait();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

}  // namespace sidus::detail
