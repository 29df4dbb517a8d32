#include "replay/lane_runner.hpp"

#include <algorithm>
#include <limits>
#include <mutex>
#include <unordered_map>

#include "base/diagnostics.hpp"
#include "graph/submitter.hpp"

namespace sidus::detail {
namespace {

constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();
/// A lane spins for another this long at first. While that keeps failing, as when lanes outnumber free
/// workers, it spins less and less, but now and then tries in full again.
constexpr nanoseconds longest_spin{60'000}, shortest_spin{500};
constexpr unsigned parks_between_tries = 256;
/// After so many steps, a lane gives its worker to any task that waits for one.
constexpr unsigned steps_in_turn = 512;

class lane_run : public std::enable_shared_from_this<lane_run> {
 public:
  lane_run(const replay_parts& parts, std::shared_ptr<const lane_schedule> schedule, std::size_t rounds,
           std::source_location where)
      : parts_(parts),
        schedule_(std::move(schedule)),
        rounds_(static_cast<std::int64_t>(rounds)),
        where_(where),
        lanes_(schedule_->plan.lanes.size()),
        unfinished_(lanes_.size()) {
    for (std::size_t index = 0; index != lanes_.size(); ++index) {
      lane& each = lanes_[index];
      each.slots = schedule_->plan.lanes[index];
      each.nodes.resize(each.slots.size());
      each.seen.resize(lanes_.size());
    }
  }

  void start(node& turn) {
    const std::shared_ptr<lane_run> kept = shared_from_this();
    turn_ = &turn;
    submitter_ = turn.submitter();
    for (lane& each : lanes_) launch(each);
  }

 private:
  struct lane {
    alignas(cache_line) std::atomic<std::int64_t> done{0};
    /// The least count for which a lane is parked. It changes under the lock.
    alignas(cache_line) std::atomic<std::int64_t> wake_at{never};
    std::span<const lane_plan::slot> slots;
    // Under the lock: what it is parked for.
    lane* awaited = nullptr;
    std::int64_t awaited_count = 0;

    // The rest belongs to its task.
    alignas(cache_line) std::int64_t round = 0;
    std::size_t next = 0;
    std::vector<node*> nodes;
    /// The other lanes' counts, when it last looked.
    std::vector<std::int64_t> seen;
    nanoseconds spin = longest_spin;
    unsigned parks = 0;
  };

  struct lane_task {
    static void run(void* closure, void* /*queue*/, const binding* const* /*bindings*/) {
      const lane_task& self = *static_cast<lane_task*>(closure);
      const running_task::set_aside no_parent;
      self.owner->work(*self.mine);
    }
    std::shared_ptr<lane_run> owner;
    lane* mine;
  };

  struct step_task {
    static void run(void* closure, void* /*queue*/, const binding* const* bindings) {
      const lane_step& step = static_cast<step_task*>(closure)->step;
      step.task != nullptr ? step.task->call(processor::cpu, nullptr, bindings)
                           : step.message->carry(**bindings);
    }
    static void ended(void* closure, const std::exception_ptr& thrown) {
      const step_task& self = *static_cast<step_task*>(closure);
      self.owner->go_on(*self.mine, self.step, thrown != nullptr);
    }
    lane_run* owner;
    lane* mine;
    lane_step step;
  };

  template <class Closure>
  static constexpr operation_type describe(node_origin origin) {
    operation_type made = describe_closure<Closure>();
    made.origin = origin;
    made.bodies[0] = &Closure::run;
    if constexpr (requires { &Closure::ended; }) made.callback = &Closure::ended;
    return made;
  }

  void launch(lane& mine) {
    static constexpr operation_type type = describe<lane_task>(node_origin::runtime);
    const scoped_submitter on_behalf(submitter_);
    const running_task::set_aside no_parent;
    lane_task closure{shared_from_this(), &mine};
    const graph_parts& graph = parts_.graph;
    graph.flow.launch(
        graph.builder.link({label("replay", where_), &type, &closure, {}, 0}, bit(processor::cpu)));
  }

  node& build(thread_state& me, lane& mine, const lane_step& step) {
    static constexpr operation_type users = describe<step_task>(node_origin::cpp_program);
    static constexpr operation_type internal = describe<step_task>(node_origin::runtime);
    std::vector<use> uses(step.uses().begin(), step.uses().end());
    for (use& each : uses) each.how = each.how == mode::commute ? mode::read_write : each.how;
    step_task closure{this, &mine, step};
    const bool is_users = step.task != nullptr && !step.task->type().is_internal();
    const label name = step.task != nullptr ? step.task->name() : label("message", where_);
    node& built = parts_.graph.builder.build(me, {name, is_users ? &users : &internal, &closure, uses, 0},
                                             bit(processor::cpu), nullptr);
    // Linking would have merged the repeats.
    std::unordered_map<resource*, node_access*> first_mentions;
    for (node_access& access : built.accesses()) {
      if (const auto [first, is_new] = first_mentions.try_emplace(&access.target(), &access); !is_new)
        first->second->absorb(access);
    }
    return built;
  }

  /// Returns when the lane has ended, or when something else will launch it again.
  void work(lane& mine) try {
    thread_state& me = parts_.graph.threads.mine();
    for (unsigned steps = 1; mine.round != rounds_; ++steps) {
      const lane_plan::slot& slot = mine.slots[mine.next];
      for (const auto [other, count] : slot.needs) {
        const std::int64_t needed = mine.round * std::ssize(lanes_[other].slots) + count;
        if (mine.seen[other] < needed && !await(mine, other, needed)) return;
      }
      const lane_step& step = schedule_->steps[slot.step];
      if (parts_.room.is_paused() || (steps % steps_in_turn == 0 && parts_.scheduling.has_ready_tasks()) ||
          (step.message != nullptr && !await(mine, *step.message))) {
        wake_surely(mine);
        return launch(mine);
      }
      node*& kept = mine.nodes[mine.next];
      if (kept == nullptr) kept = &build(me, mine, step);
      if (!parts_.graph.flow.run_again(me, *kept)) return;
      advance(mine);
    }
    wake_surely(mine);
    for (node* each : mine.nodes) {
      if (each != nullptr) node_builder::abandon(me, *each);
    }
    if (--unfinished_ == 0) parts_.graph.flow.complete(*turn_);
  } catch (const std::bad_alloc&) {
    out_of_memory();
  }

  /// The engine has finished the lane's next step, and with it that node.
  void go_on(lane& mine, const lane_step& step, bool has_failed) {
    node& over = *std::exchange(mine.nodes[mine.next], nullptr);
    if (has_failed && step.message != nullptr)
      step.message->fail(*parts_.graph.failures.failure_of(ref_to(over)));
    advance(mine);
    wake_surely(mine);
    launch(mine);
  }

  void advance(lane& mine) {
    const std::int64_t done = mine.round * std::ssize(mine.slots) + static_cast<std::int64_t>(++mine.next);
    if (mine.next == mine.slots.size()) {
      mine.next = 0;
      ++mine.round;
    }
    mine.done.store(done, std::memory_order_release);
    if (mine.wake_at.load(std::memory_order_relaxed) <= done) wake(mine);
  }

  void wake_surely(lane& mine) {
    // Both are sequentially consistent, as are the parker's store and load: one of the two sees the other.
    if (mine.done.fetch_add(0) >= mine.wake_at.load()) wake(mine);
  }

  void wake(lane& mine) {
    std::vector<lane*> woken;
    {
      const std::lock_guard held(lock_);
      std::int64_t least = never;
      for (lane& each : lanes_) {
        if (each.awaited != &mine) continue;
        if (each.awaited_count <= mine.done.load(std::memory_order_relaxed)) {
          each.awaited = nullptr;
          woken.push_back(&each);
        } else {
          least = std::min(least, each.awaited_count);
        }
      }
      mine.wake_at = least;
    }
    for (lane* each : woken) launch(*each);
  }

  /// Polls a condition for at most so long. A wait that ends at once never reads the clock.
  template <class Condition>
  static bool spin_for(nanoseconds limit, Condition holds) {
    constexpr int polls_between_clocks = 32;
    std::optional<clock::time_point> began;
    for (;;) {
      for (int poll = 0; poll != polls_between_clocks; ++poll) {
        if (holds()) return true;
        cpu_relax();
      }
      const clock::time_point now = clock::now();
      if (!began) began = now;
      if (now - *began > limit) return false;
      polling_pause(false);
    }
  }

  /// Returns false if the lane has parked instead.
  bool await(lane& mine, std::size_t index, std::int64_t count) {
    lane& other = lanes_[index];
    std::int64_t& seen = mine.seen[index];
    if (spin_for(mine.spin, [&] { return (seen = other.done.load(std::memory_order_acquire)) >= count; })) {
      mine.spin = std::min(longest_spin, mine.spin + mine.spin / 8);
      return true;
    }
    mine.spin =
        ++mine.parks % parks_between_tries == 0 ? longest_spin : std::max(shortest_spin, mine.spin / 2);
    wake_surely(mine);
    const std::lock_guard held(lock_);
    other.wake_at = std::min(other.wake_at.load(), count);
    if (other.done.load() >= count) return true;
    mine.awaited = &other;
    mine.awaited_count = count;
    return false;
  }

  /// Nobody announces a message, so a lane cannot park for one. It goes to the back of the queue instead.
  bool await(lane& mine, lane_message& message) {
    if (spin_for(mine.spin / 8, [&] { return message.is_ready(); })) return true;
    std::this_thread::yield();
    return false;
  }

  const replay_parts& parts_;
  const std::shared_ptr<const lane_schedule> schedule_;
  const std::int64_t rounds_;
  const std::source_location where_;
  std::vector<lane> lanes_;
  node* turn_ = nullptr;
  std::uint32_t submitter_ = 0;
  alignas(cache_line) std::atomic<std::size_t> unfinished_;
  std::mutex lock_;
};

/// It keeps the run alive while no lane has a task.
struct turn_operation {
  static constexpr node_kind kind_of_node = node_kind::event;
  bool start(node& self, const failure_ptr& /*failed_input*/) const {
    run->start(self);
    return false;
  }
  std::shared_ptr<lane_run> run;
};

}  // namespace

task run_in_lanes(const replay_parts& parts, std::shared_ptr<const lane_schedule> schedule,
                  std::size_t rounds, std::source_location where) {
  if (schedule->steps.empty()) return {};
  std::vector<use> uses;
  std::unordered_map<data*, std::size_t> slots;
  for (const lane_step& step : schedule->steps) {
    for (const use& each : step.uses()) {
      const auto [entry, is_new] = slots.try_emplace(each.target, uses.size());
      if (is_new) uses.push_back({each.target, mode::read});
      if (each.how != mode::read) uses[entry->second].how = mode::read_write;
    }
  }
  return parts.submissions.submit_operation(
      turn_operation{std::make_shared<lane_run>(parts, std::move(schedule), rounds, where)},
      label("replay", where), uses);
}

}  // namespace sidus::detail
