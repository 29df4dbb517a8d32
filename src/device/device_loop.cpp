#include "device/device_loop.hpp"

#include <fmt/core.h>

#include <array>
#include <optional>
#include <utility>

#include "base/diagnostics.hpp"
#include "device/cache_warming.hpp"

namespace sidus::detail {
namespace {

constexpr int issues_between_polls = 32;
/// While there is work to hand out, more polls would only contend with the streams' threads in the driver.
constexpr microseconds busy_poll_period{30};

constexpr microseconds idle_spin_limit{300};
constexpr microseconds busy_spin_limit{5'000};
constexpr microseconds busy_nap{50};

}  // namespace

device_loop::device_loop(const device_parts& own, const device_context& context,
                         const device_options& options)
    : own_(own),
      context_(context),
      prefetches_(options.prefetches),
      copier_(own.device, own.memory, own.streams, context.values, context.tasks.places(), own.status.copied),
      flights_(own.streams),
      bodies_({own.device, own.memory, own.streams, own.replicas, flights_, context.flow, context.failures,
               context.room.threads, context.parking_slots},
              options),
      selector_({own.memory, own.me, context.tasks, bodies_}, own.device.info.kind, options.prefetches,
                own.replicas, own.streams, copier_),
      batches_({own.device, own.memory, own.me, own.streams, own.replicas, copier_, selector_, context.flow,
                context.values, context.failures},
               options.checks),
      issuer_({own.device.info, own.memory, own.me, own.streams, own.replicas, copier_, flights_, bodies_,
               selector_, batches_, context.flow, context.values, context.failures, context.tasks, fault_},
              options.checks),
      prefetcher_({own.memory, own.me, own.streams, own.replicas, copier_, flights_, context.flow,
                   context.values, fault_}) {
  own.replicas.work_with(copier_);
}

void device_loop::run(bool shares_core) {
  // The clock is read only by a thread that has nothing else to do.
  std::optional<clock::time_point> quiet_since;
  while (!own_.inbox.is_stopping()) {
    if (step()) {
      quiet_since.reset();
      continue;
    }
    const clock::time_point now = clock::now();
    if (!quiet_since) quiet_since = now;
    idle(shares_core, now - *quiet_since);
  }
  own_.streams.drain();
}

void device_loop::accept(node& task) {
  if (task.is(node_kind::hint)) return prefetcher_.add_hint(task);
  selector_.add(task);
  prefetcher_.look_again();
}

void device_loop::take_mail() {
  own_.inbox.take(mail_);
  if (mail_.may_pull) selector_.pull_again();
  for (data* target : mail_.write_backs) copier_.write_back(*own_.replicas.replica_of(*target));
  for (inflow* arriving : mail_.inflows) prefetcher_.add_inflow(*arriving);
  for (std::array<node*, warming_stride> arrived; !mail_.tasks.empty();) {
    std::size_t count = 0;
    while (count != arrived.size() && !mail_.tasks.empty()) arrived[count++] = mail_.tasks.pop();
    const std::span tasks(arrived.data(), count);
    if (count == arrived.size()) warm_shapes(tasks);
    for (node* task : tasks) accept(*task);
  }
}

bool device_loop::step() {
  read_inbox();
  bool active = false;
  try {
    active = issue_some();
    if (prefetcher_.has_inflows()) active = prefetcher_.follow_inflows(issuer_.is_free()) || active;
    if (fault_.empty() && is_time_to_poll()) {
      active = poll() || active;
      if (active) prefetcher_.look_again();
      if (prefetches_ && issuer_.is_free() && !bodies_.has_room())
        active = prefetcher_.fetch_ahead(selector_.backlog()) || active;
    }
  } catch (const device_fault& fault) {
    give_up(fault);
    active = true;
  }
  if (!fault_.empty()) {
    copier_.abandon(fault_, resumed_);
    selector_.stop_waiting_for_inputs();
  }
  if (!resumed_.empty()) {
    context_.flow.resume(own_.me, std::exchange(resumed_, {}));
    active = true;
  }
  context_.polled.poll_if_posted(own_.me);
  if (active || !issuer_.is_free()) return active;
  return (selector_.may_have_next() && bodies_.has_room()) ||
         (prefetcher_.has_hints() && flights_.hints() == 0);
}

bool device_loop::issue_some() {
  int count = 0;
  bool collected = false;
  for (; count != issues_between_polls; ++count) {
    if (bodies_.has_handed_any()) collected = issuer_.collect_bodies() || collected;
    if (issuer_.is_free()) {
      if (prefetcher_.can_follow_hint()) {
        prefetcher_.follow_hint();
        continue;
      }
      if (!bodies_.has_room()) break;
      const selected_task next = selector_.next();
      if (next.task == nullptr && flights_.runs_short() &&
          (selector_.queues().release_held() || batches_.let_successors_follow()))
        continue;
      if (next.task == nullptr) break;
      issuer_.begin(next);
    }
    if (context_.room.is_paused() || !issuer_.issue()) break;
    read_inbox();
  }
  return count != 0 || collected;
}

bool device_loop::is_time_to_poll() {
  if (!bodies_.has_handed_any() || selector_.backlog().empty()) return true;
  const clock::time_point now = clock::now();
  if (now - polled_at_ < busy_poll_period) return false;
  polled_at_ = now;
  return true;
}

bool device_loop::poll() {
  bool moved = copier_.poll(resumed_);
  moved = flights_.retire([this](const ended_flight& over) { finish(over); }) || moved;
  // A task that waits for memory must not lose it to the inputs of later ones.
  return selector_.advance(!issuer_.lacks_memory()) || moved;
}

void device_loop::idle(bool shares_core, clock::duration quiet) {
  context_.room.notice_idle(own_.me);
  const bool is_paused = context_.room.is_paused();
  const bool fetching = (issuer_.is_prepared() && !is_paused) || selector_.waits_for_inputs();
  const bool working = !flights_.empty() || fetching || copier_.has_write_backs();
  const bool busy = working || !issuer_.is_free() || prefetcher_.has_inflows();
  note_shortage(working || is_paused ? nullptr : issuer_.current());
  own_.me.working.store(working, std::memory_order_relaxed);
  const bool on_host = own_.device.info.on_host;
  const bool expecting = busy || context_.polled.wanted();
  if (quiet < (expecting && !on_host ? busy_spin_limit : idle_spin_limit))
    return polling_pause(shares_core || on_host);
  own_.inbox.sleep_for(busy ? busy_nap : nanoseconds::max());
}

void device_loop::note_shortage(node* waiting) {
  const task_ref task = waiting != nullptr ? ref_to(*waiting) : task_ref{};
  if (std::exchange(short_of_memory_, task) == task) return;
  if (waiting == nullptr) return own_.status.set_shortage(std::nullopt);
  const memory_usage now = own_.replicas.usage();
  own_.status.set_shortage(memory_shortage{
      task,
      fmt::format(
          "task \"{}\"{} waits for {} bytes on {}, where {} of {} are in use and none can be evicted yet",
          waiting->name(), describe_site(waiting->where), footprint_of(*waiting).total, own_.device.info.name,
          now.used, now.budget)});
}

void device_loop::give_up(const device_fault& fault) {
  // A fault surfaces in a later, unrelated call, so no task in flight can be blamed or trusted.
  fault_ = fmt::format("{} has failed: {}", own_.device.info.name, fault.what());
  own_.status.has_failed.store(true);
  context_.tasks.retire(own_.memory);
  bodies_.abandon();
  own_.streams.drain();
  issuer_.undo_preparation();
  const failure_ptr why = context_.failures.add(located_on_rank(fault_));
  flights_.for_each_task([&](node& task) { context_.flow.fail(task, why); });
  flights_.end_all([this](const ended_flight& over) { finish(over); });
}

}  // namespace sidus::detail
