#include "exec/write_backs.hpp"

#include <vector>

#include "exec/device_homes.hpp"
#include "plan/pending_accesses.hpp"

namespace sidus::detail {
namespace {

bool is_only_on_devices(const data& target) {
  const std::uint32_t status = target.status.load(std::memory_order_acquire);
  return (status & (data::on_host | data::failed)) == 0 && (status & ~data::writing_back) != 0;
}

/// A reader on the host that does nothing, and asks for nothing if the handle has no value.
struct write_back_operation {
  static constexpr node_kind kind_of_node = node_kind::hint;

  [[nodiscard]] bool streams() const { return !is_only_on_devices(*target); }
  bool start(node& self, const failure_ptr& failed_input) const {
    if (failed_input) failures->blame_unless_reported(ref_to(self), failed_input);
    return true;
  }

  failure_log* failures;
  data* target;
};

}  // namespace

/// The write-backs of one wait.
class write_backs::batch {
 public:
  batch(write_backs& owner, std::source_location where) : owner_(owner), where_(where) {}

  /// Links a write-back unless the handle's memory is up to date, and returns false if it is. A handle that
  /// another waiter is seeing to is not, so that neither waiter returns early.
  bool add(graph_planner::turn& turn, data& target) {
    if (target.plan && target.plan->orphaned) return false;
    const bool folds = target.plan && target.plan->reducing;
    if (target.home != memory_id::host) {
      add_homecoming(turn, target, folds);
      return true;
    }
    const std::vector<task_ref> users = current_group(target);
    const bool is_written = !is_released(users.back());
    if (!folds && !is_written && !is_only_on_devices(target)) return false;
    // The tasks have ended, so what is left is an acquire or another thread's. A fold would wait for it.
    if (folds && owner_.accesses_.any() && is_busy(target, true)) return true;
    turn.sink.plan_for(only(memory_id::host));
    turn.plan.make_readable(target);
    const use what{&target, mode::read};
    const linked_node linked = owner_.parts_.builder.link_operation(
        write_back_operation{&owner_.parts_.failures, &target}, label("write back", where_), {&what, 1});
    linked.self.uncounted = is_written;
    turn.sink.launch_later(linked);
    (is_written ? behind_writers_ : unhindered_).push_back(ref_to(linked.self));
    return true;
  }

  /// Comes after the turn, which launches the nodes.
  failure_ptr wait() {
    for (const task_ref each : unhindered_) owner_.waits_.for_task(each);
    // The writer may be an acquire whose holder is waiting for this thread.
    for (const task_ref each : behind_writers_)
      owner_.waits_.until([&] { return is_done(each) || owner_.accesses_.any(); }, wait_style::polling);
    failure_ptr first;
    for (const task_ref each : unhindered_) keep_gravest(first, owner_.parts_.failures.failure_of(each));
    return first;
  }

 private:
  void add_homecoming(graph_planner::turn& turn, data& target, bool folds) {
    const bool is_hindered = is_busy(target, folds);
    node* const homecoming = owner_.link_if_away(turn, target, where_);
    if (homecoming == nullptr) return;
    homecoming->uncounted = is_hindered;
    (is_hindered ? behind_writers_ : unhindered_).push_back(ref_to(*homecoming));
  }

  write_backs& owner_;
  std::source_location where_;
  std::vector<task_ref> unhindered_;
  std::vector<task_ref> behind_writers_;
};

node* write_backs::link_if_away(graph_planner::turn& turn, data& target, std::source_location where) {
  turn.sink.plan_for(only(target.home));
  turn.plan.make_readable(target);
  // A device counts as a holder as soon as a reader's upload is issued.
  if (!target.has_value || (!is_busy(target, true) && needs_no_homecoming(target))) return nullptr;
  const linked_node linked = link_homecoming(parts_, teams_, target, where);
  turn.sink.launch_later(linked);
  return &linked.self;
}

void write_backs::send_home(data& target) try {
  graph_planner::turn turn(plans_);
  link_if_away(turn, target, target.where);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

failure_ptr write_backs::all(std::source_location where) try {
  outdated_handles& outdated = parts_.values.outdated();
  if (outdated.empty()) return nullptr;
  batch pending(*this, where);
  {
    graph_planner::turn turn(plans_);
    outdated.filter([&](data& target) { return pending.add(turn, target); });
  }
  return pending.wait();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

failure_ptr write_backs::one(data& target, std::source_location where) try {
  if (!target.updated_by_waits || (target.home == memory_id::host && !is_only_on_devices(target)))
    return nullptr;
  batch pending(*this, where);
  {
    graph_planner::turn turn(plans_);
    pending.add(turn, target);
  }
  return pending.wait();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

}  // namespace sidus::detail
