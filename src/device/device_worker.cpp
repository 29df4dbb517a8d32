// A device's thread: its mail, its loop, and the end of its tasks.

#include "device/device_worker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <numeric>

#include "base/diagnostics.hpp"
#include "machine/topology.hpp"

namespace sidus::detail {
namespace {

// The bounds of run-ahead. Each lane may always have two tasks: one running, and one whose inputs are on the
// way.
constexpr std::size_t flight_limit = 256;
constexpr double load_limit_ns = 3e6;
constexpr int issues_between_polls = 32;
/// More would delay the uploads that tasks are waiting for.
constexpr std::size_t hint_limit = 2;

/// While there is work to hand out, more polls would only contend with the streams' threads in the driver.
constexpr microseconds busy_poll_period{30};

constexpr microseconds idle_spin_limit{300};
constexpr microseconds busy_spin_limit{5'000};
constexpr microseconds busy_nap{50};

}  // namespace

device_worker::device_worker(accelerator& device, memory_id memory, const device_context& context,
                             const thread_plan& plan, const device_options& options)
    : device_(device),
      memory_(memory),
      context_(context),
      options_(options),
      replicas_(device, memory, options.budget, context.values, context.trace),
      flights_(options.streams + 1),
      lane_load_ns_(options.streams),
      threads_(options.streams) {
  const auto started = std::make_shared<std::promise<void>>();
  std::future<void> outcome = started->get_future();
  thread_ = runtime_thread([this, plan, started] { run(plan, *started); });
  try {
    outcome.get();
  } catch (...) {
    thread_.join();
    throw;
  }
}

void device_worker::connect(device_worker& other) {
  if (&other != this && other.kind() == kind() && device_.connect(other.device_))
    peers_ |= status_bit(other.memory_);
}

void device_worker::stop() {
  stopping_.store(true);
  bell_.ring();
  if (thread_.joinable()) thread_.join();
}

memory_usage device_worker::usage() const {
  memory_usage now = replicas_.usage();
  now.bytes_in = traffic_.in.bytes.load(std::memory_order_relaxed);
  now.bytes_out = traffic_.out.bytes.load(std::memory_order_relaxed);
  return now;
}

void device_worker::push(const thread_state& from, node& task) {
  if (&from == me_) return accept(task);
  {
    const std::lock_guard held(inbox_lock_);
    arrived_.push(task);
  }
  announce();
}

void device_worker::accept(node& task) {
  if (task.type->hint) return hints_.push(task);
  if (options_.prefetches && traits_of(task).needs_ready_data && input_waits_->takes(task)) return;
  ready_.push(task);
  may_fetch_ = true;
}

void device_worker::request_write_back(data& target) try {
  {
    const std::lock_guard held(inbox_lock_);
    wanted_on_host_.push_back(&target);
  }
  announce();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void device_worker::expect(inflow& arriving) {
  {
    const std::lock_guard held(inbox_lock_);
    expected_.push_back(&arriving);
  }
  announce();
}

void device_worker::wake() {
  woken_.store(true);
  announce();
}

void device_worker::announce() {
  if (!has_mail_.exchange(true)) bell_.ring();
}

void device_worker::read_inbox() {
  if (!has_mail_.load(std::memory_order_relaxed) || !has_mail_.exchange(false)) return;
  may_pull_ = woken_.exchange(false) || may_pull_;
  std::unique_lock held(inbox_lock_);
  node_list arrived = std::exchange(arrived_, {});
  for (data* target : wanted_on_host_) copier_->write_back(*replicas_.replica_of(*target));
  wanted_on_host_.clear();
  inflows_.insert(inflows_.end(), expected_.begin(), expected_.end());
  expected_.clear();
  held.unlock();
  while (node* task = arrived.pop()) accept(*task);
}

void device_worker::choose_head() {
  for (;;) {
    if (!ready_.empty()) {
      head_ = &ready_.pop();
    } else {
      head_ = may_pull_ && input_waits_->empty() ? context_.tasks.pull(*me_, memory_) : nullptr;
      if (head_ == nullptr) {
        may_pull_ = may_pull_ && !input_waits_->empty();
        return;
      }
    }
    head_traits_ = traits_of(*head_);
    if (!head_traits_.needs_ready_data || !fault_.empty() || !input_waits_->takes_until_uploaded(*head_))
      return;
  }
}

void device_worker::run(const thread_plan& plan, std::promise<void>& started) try {
  try {
    device_.start();  // Before binding, since threads that the driver starts inherit this one's mask.
    lanes_ = std::make_unique<lane_set>(device_, options_.streams, context_.trace);
    copier_ = std::make_unique<copier>(device_, memory_, *lanes_, context_.values, context_.tasks.places(),
                                       traffic_);
    input_waits_ = std::make_unique<input_waits>(memory_, replicas_, *lanes_, *copier_, ready_);
  } catch (...) {
    return started.set_exception(std::current_exception());
  }
  replicas_.work_with(*lanes_, *copier_);
  become_runtime_thread(fmt::format("sidus-device{}", static_cast<int>(memory_)), plan.cpus);
  me_ = &context_.room.threads.mine();
  me_->polls = true;
  started.set_value();

  for (clock::time_point last_activity = clock::now(); !stopping_.load();) {
    if (step()) {
      last_activity = clock::now();
    } else {
      idle(plan, clock::now() - last_activity);
    }
  }
  lanes_->drain();
  threads_.clear();
  input_waits_.reset();
  copier_.reset();
  lanes_.reset();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool device_worker::step() {
  read_inbox();
  bool active = false;
  try {
    active = issue_some();
    active = follow_inflows() || active;
    if (fault_.empty() && is_time_to_poll()) {
      active = copier_->poll(resumed_) || active;
      for (std::size_t index = 0; index != flights_.size(); ++index)
        active = retire((*lanes_)[index]) || active;
      active = input_waits_->advance(head_ == nullptr || prepared_) || active;
      may_fetch_ = may_fetch_ || active;
      if (options_.prefetches && head_ == nullptr && !has_room()) active = fetch_ahead() || active;
    }
  } catch (const device_fault& fault) {
    fault_ = fmt::format("{} has failed: {}", device_.info.name, fault.what());
    give_up();
    active = true;
  }
  if (!fault_.empty()) {
    copier_->abandon(fault_, resumed_);
    input_waits_->release_all();
  }
  if (!resumed_.empty()) {
    context_.flow.resume(*me_, std::exchange(resumed_, {}));
    active = true;
  }
  context_.polled.poll_if_posted(*me_);
  if (active || head_ != nullptr) return active;
  const bool has_next = !ready_.empty() || (may_pull_ && input_waits_->empty());
  return (has_next && has_room()) || (!hints_.empty() && flights_.back().empty());
}

bool device_worker::issue_some() {
  int count = 0;
  bool collected = false;
  for (; count != issues_between_polls; ++count) {
    collected = collect_bodies() || collected;
    if (head_ == nullptr && !hints_.empty() && flights_.back().size() < hint_limit) {
      follow_hint(*hints_.pop());
      continue;
    }
    if (head_ == nullptr && has_room()) choose_head();
    if (head_ == nullptr || context_.room.is_paused() || !issue_head()) break;
    read_inbox();
  }
  return count != 0 || collected;
}

void device_worker::idle(const thread_plan& plan, clock::duration quiet) {
  context_.room.notice_idle(*me_);
  const bool fetching = (prepared_ && !context_.room.is_paused()) || !input_waits_->empty();
  const bool working = flying_ != 0 || fetching || !flights_.back().empty() || copier_->has_write_backs();
  const bool busy = working || head_ != nullptr || !inflows_.empty();
  note_shortage(working || context_.room.is_paused() ? nullptr : head_);
  me_->working.store(working, std::memory_order_relaxed);
  const bool expecting = busy || context_.polled.wanted();
  if (quiet < (expecting && !device_.info.on_host ? busy_spin_limit : idle_spin_limit)) {
    return polling_pause(plan.shares_core || device_.info.on_host);
  }
  const std::uint32_t ticket = bell_.ticket();
  if (has_mail_.load() || stopping_.load()) return;
  bell_.sleep_for(ticket, busy ? busy_nap : nanoseconds::max());
}

void device_worker::note_shortage(node* waiting) {
  const task_ref task = waiting != nullptr ? ref_to(*waiting) : task_ref{};
  if (std::exchange(short_of_memory_, task) == task) return;
  std::optional<memory_shortage> found;
  if (waiting != nullptr) {
    const memory_usage now = replicas_.usage();
    found = {
        task,
        fmt::format(
            "task \"{}\"{} waits for {} bytes on {}, where {} of {} are in use and none can be evicted yet",
            waiting->name(), describe_site(waiting->where), footprint_of(*waiting).total, device_.info.name,
            now.used, now.budget)};
  }
  const std::lock_guard held(inbox_lock_);
  shortage_ = std::move(found);
}

std::optional<device_worker::memory_shortage> device_worker::shortage() {
  const std::lock_guard held(inbox_lock_);
  return shortage_;
}

bool device_worker::has_room() const {
  if (full_ == all_streams()) return false;
  if (flying_ < 2 * options_.streams) return true;
  return flying_ < flight_limit && std::reduce(lane_load_ns_.begin(), lane_load_ns_.end()) < load_limit_ns;
}

bool device_worker::is_time_to_poll() {
  if (handed_ == 0 || ready_.empty()) return true;
  const clock::time_point now = clock::now();
  if (now - polled_at_ < busy_poll_period) return false;
  polled_at_ = now;
  return true;
}

bool device_worker::retire(lane& used) {
  std::deque<flight>& flights = flights_[used.index()];
  if (flights.empty()) return false;
  used.mark();
  used.poll();
  const std::size_t before = flights.size();
  while (!flights.empty() && used.reached(flights.front().point)) {
    const flight& oldest = flights.front();
    const bool measured = oldest.ended != nullptr && !oldest.task->failed;
    finish_oldest(used, measured
                            ? std::max(oldest.host_time, used.queue().between(oldest.began, oldest.ended))
                            : not_timed);
  }
  return flights.size() != before;
}

void device_worker::finish_oldest(lane& used, nanoseconds took) {
  std::deque<flight>& flights = flights_[used.index()];
  const flight oldest = std::move(flights.front());
  flights.pop_front();
  if (used.index() < options_.streams) {
    --flying_;
    double& load = lane_load_ns_[used.index()];
    load = flights.empty() ? 0 : load - oldest.task->expected_ns;
  }
  for (event timer : {oldest.began, oldest.ended}) {
    if (timer != nullptr) used.queue().recycle(timer, true);
  }
  for (replica* source : oldest.loans) --source->loans;
  context_.flow.executed(*me_, *oldest.task, took);
}

void device_worker::give_up() {
  // A fault surfaces in a later, unrelated call, so no task in flight can be blamed or trusted.
  failed_.store(true);
  context_.tasks.retire(memory_);
  while (handed_ != 0) take_back(static_cast<std::size_t>(std::countr_zero(handed_))).second.drop_events();
  lanes_->drain();
  // It has not been called, so it may still run elsewhere.
  if (prepared_) {
    for (const flight unused = take_prepared(); replica * source : unused.loans) --source->loans;
  }
  const failure_ptr why = context_.failures.add(located_on_rank(fault_));
  for (const std::deque<flight>& flights : flights_) {
    for (const flight& flying : flights) context_.flow.fail(*flying.task, why);
  }
  for (std::size_t index = 0; index != flights_.size(); ++index) {
    while (!flights_[index].empty()) finish_oldest((*lanes_)[index], not_timed);
  }
}

}  // namespace sidus::detail
