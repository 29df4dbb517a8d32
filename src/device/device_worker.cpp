#include "device/device_worker.hpp"

#include <fmt/core.h>

#include <algorithm>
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
/// A task shorter than this shares its event with later ones, unless something off the device waits for it.
constexpr float short_task_ns = 30'000;

constexpr microseconds spin_limit{300};
constexpr microseconds busy_spin_limit{5'000};
constexpr microseconds busy_nap{50};

}  // namespace

device_worker::device_worker(accelerator& device, memory_id memory, const device_context& context,
                             const thread_plan& plan, std::size_t streams)
    : device_(device),
      memory_(memory),
      context_(context),
      buffers_({[&device](std::size_t bytes) { return device.allocate(bytes); },
                [&device](void* buffer) { device.free(buffer); }, device.info.flat_memory}),
      flights_(streams),
      lane_load_ns_(streams) {
  std::promise<void> started;
  std::future<void> outcome = started.get_future();
  thread_ = std::thread(
      [this, plan, streams, started = std::move(started)]() mutable { run(plan, streams, started); });
  try {
    outcome.get();
  } catch (...) {
    thread_.join();
    throw;
  }
}

void device_worker::stop() {
  stopping_.store(true);
  bell_.ring();
  if (thread_.joinable()) thread_.join();
}

void device_worker::push(const thread_state& from, node& task) {
  if (&from == me_) return ready_.push(task);
  {
    const std::lock_guard held(inbox_lock_);
    arrived_.push(task);
  }
  announce();
}

void device_worker::request_write_back(data& target) {
  {
    const std::lock_guard held(inbox_lock_);
    wanted_on_host_.push_back(&target);
  }
  announce();
}

void device_worker::wake() {
  woken_.store(true);
  announce();
}

node* device_worker::next_task() {
  if (!ready_.empty()) return &ready_.pop();
  node* pulled = may_pull_ ? context_.tasks.pull(*me_, memory_) : nullptr;
  may_pull_ = pulled != nullptr;
  return pulled;
}

void device_worker::announce() {
  if (!has_mail_.exchange(true)) bell_.ring();
}

void device_worker::read_inbox() {
  if (!has_mail_.load(std::memory_order_relaxed) || !has_mail_.exchange(false)) return;
  may_pull_ = woken_.exchange(false) || may_pull_;
  std::unique_lock held(inbox_lock_);
  node_list arrived = std::exchange(arrived_, {});
  for (data* target : wanted_on_host_) copier_->write_back(*target, *replica_of(*target));
  wanted_on_host_.clear();
  held.unlock();
  while (node* task = arrived.pop()) ready_.push(*task);
}

void device_worker::run(const thread_plan& plan, std::size_t streams, std::promise<void>& started) {
  try {
    device_.start();  // Before binding, since threads that the driver starts inherit this one's mask.
    lanes_ = std::make_unique<lane_set>(device_, streams);
    copier_ = std::make_unique<copier>(device_, *lanes_, context_.values);
  } catch (...) {
    return started.set_exception(std::current_exception());
  }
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
  copier_.reset();
  lanes_.reset();
}

bool device_worker::step() {
  read_inbox();
  bool active = false;
  try {
    for (int count = 0; count != issues_between_polls && has_room(); ++count) {
      node* task = next_task();
      if (task == nullptr) break;
      issue(*task);
      read_inbox();
      active = true;
    }
    if (fault_.empty()) {
      active = copier_->poll(resumed_) || active;
      for (std::size_t index = 0; index != flights_.size(); ++index)
        active = retire((*lanes_)[index]) || active;
    }
  } catch (const device_fault& fault) {
    fault_ = fmt::format("{} has failed: {}", device_.info.name, fault.what());
    give_up();
    active = true;
  }
  if (!fault_.empty()) copier_->abandon(fault_, resumed_);
  if (!resumed_.empty()) {
    context_.flow.resume(*me_, std::exchange(resumed_, {}));
    active = true;
  }
  context_.polled.poll_if_posted(*me_);
  return active || ((may_pull_ || !ready_.empty()) && has_room());
}

void device_worker::idle(const thread_plan& plan, clock::duration quiet) {
  context_.room.notice_idle(*me_);
  const bool busy = flying_ != 0 || copier_->has_write_backs();
  me_->working.store(busy, std::memory_order_relaxed);
  const bool expecting = busy || context_.polled.wanted();
  if (quiet < (expecting && !device_.info.on_host ? busy_spin_limit : spin_limit)) {
    return polling_pause(plan.shares_core || device_.info.on_host);
  }
  const std::uint32_t ticket = bell_.ticket();
  if (has_mail_.load() || stopping_.load()) return;
  bell_.sleep_for(ticket, busy ? busy_nap : nanoseconds::max());
}

bool device_worker::has_room() const {
  if (flying_ < 2 * flights_.size()) return true;
  return flying_ < flight_limit && std::reduce(lane_load_ns_.begin(), lane_load_ns_.end()) < load_limit_ns;
}

void device_worker::issue(node& task) {
  const auto [waiting, failed_input] = context_.values.gather(task, memory_);
  if (waiting) return;
  if (failed_input) return reject(task, failed_input);

  const data* too_large = fault_.empty() ? allocate_replicas(task) : nullptr;
  if (fault_.empty() && too_large == nullptr) return launch(task);
  if (context_.tasks.may_fall_back(task)) return context_.flow.decline(*me_, task);
  reject(task, context_.failures.add_for(
                   task, too_large == nullptr
                             ? fault_
                             : fmt::format("{} has no room for the {} bytes of \"{}\"", device_.info.name,
                                           too_large->shape.packed_bytes(), too_large->name)));
}

void device_worker::reject(node& task, const failure_ptr& why) {
  context_.flow.fail(task, why);
  context_.flow.executed(*me_, task, not_timed);
}

const data* device_worker::allocate_replicas(node& task) {
  bindings_.clear();
  for (const node_access access : task.accesses()) {
    data& target = data_of(access);
    std::unique_ptr<replica>& copy = replica_of(target);
    if (!copy) {
      const layout& shape = target.shape;
      void* buffer = shape.packed_bytes() != 0 ? buffers_.allocate(shape.packed_bytes()) : nullptr;
      if (buffer == nullptr && shape.packed_bytes() != 0) return &target;
      copy = std::make_unique<replica>();
      copy->copy = {buffer, shape.extents(), copy->strides.data()};
      std::copy_n(layout(1, {shape.extents(), shape.rank()}, {}).strides(), shape.rank(),
                  copy->strides.begin());
    }
    bindings_.push_back(&copy->copy);
  }
  return nullptr;
}

lane& device_worker::choose_lane(node& task) {
  // A chain stays in one stream, where it needs no events.
  for (const node_access access : task.accesses()) {
    const replica& copy = *replica_of(data_of(access));
    if (copy.written_on >= flights_.size()) continue;
    lane& writer = (*lanes_)[copy.written_on];
    if (copy.written_at == writer.last_point() && !writer.reached(copy.written_at)) return writer;
  }
  return (*lanes_)[static_cast<std::size_t>(std::ranges::min_element(lane_load_ns_) - lane_load_ns_.begin())];
}

void device_worker::launch(node& task) {
  lane& chosen = choose_lane(task);
  // From here on, a fault finds the task among the flights.
  flight& flying = flights_[chosen.index()].emplace_back(flight{&task});
  lane_load_ns_[chosen.index()] += task.expected_ns;
  ++flying_;
  me_->working.store(true, std::memory_order_relaxed);

  for (const node_access access : task.accesses()) {
    data& target = data_of(access);
    if (access.reads() && (target.status.load(std::memory_order_acquire) & status_bit(memory_)) == 0) {
      copier_->upload(target, *replica_of(target));
      coherence::add_holder(target, memory_);
    }
  }
  for (const node_access access : task.accesses()) {
    lanes_->order(chosen, *replica_of(data_of(access)), access.writes());
    if (access.writes()) coherence::claim_device(data_of(access), memory_);
  }
  run_body(flying, chosen);
  flying.point = chosen.advance();
  for (const node_access access : task.accesses()) {
    lane_set::note_use(chosen, *replica_of(data_of(access)), access.writes());
  }

  const bool awaited = serve_host_readers(task);
  if (awaited || task.expected_ns >= short_task_ns) chosen.mark();
  context_.flow.issued(*me_, task);
}

void device_worker::run_body(flight& flying, lane& chosen) {
  node& task = *flying.task;
  clock::time_point began;
  if (task.timed) {
    flying.began = chosen.queue().record(true);
    began = clock::now();
  }
  try {
    task.type->bodies[static_cast<std::size_t>(device_.info.kind)](
        task.closure(), chosen.queue().body_queue(), bindings_.data());
  } catch (...) {
    // It may have enqueued work before it threw, so it stays in flight like any other.
    context_.flow.fail(task, context_.failures.add_for(task, std::current_exception()));
  }
  if (task.timed) {
    flying.host_time = clock::now() - began;
    flying.ended = chosen.queue().record(true);
  }
}

bool device_worker::serve_host_readers(node& task) {
  bool awaited = task.type->callback != nullptr;
  current_edges(task).for_each([&](edge out) {
    if (out.runs_ahead()) return;
    awaited = true;
    for (const node_access wanted : out.successor().accesses()) {
      data& target = data_of(wanted);
      const auto produces = [&](node_access mine) { return mine.writes() && &mine.target() == &target; };
      if (wanted.reads() && std::ranges::any_of(task.accesses(), produces) &&
          context_.values.begin_write_back(target)) {
        copier_->write_back(target, *replica_of(target));
      }
    }
  });
  return awaited;
}

bool device_worker::retire(lane& compute) {
  compute.mark();
  if (!compute.poll()) return false;
  std::deque<flight>& flights = flights_[compute.index()];
  while (!flights.empty() && compute.reached(flights.front().point)) {
    const flight& oldest = flights.front();
    const bool measured = oldest.ended != nullptr && !oldest.task->failed;
    finish_oldest(compute,
                  measured ? std::max(oldest.host_time, compute.queue().between(oldest.began, oldest.ended))
                           : not_timed);
  }
  return true;
}

void device_worker::finish_oldest(lane& compute, nanoseconds took) {
  std::deque<flight>& flights = flights_[compute.index()];
  const flight oldest = flights.front();
  flights.pop_front();
  --flying_;
  double& load = lane_load_ns_[compute.index()];
  load = flights.empty() ? 0 : load - oldest.task->expected_ns;
  for (event timer : {oldest.began, oldest.ended}) {
    if (timer != nullptr) compute.queue().recycle(timer, true);
  }
  context_.flow.executed(*me_, *oldest.task, took);
}

void device_worker::give_up() {
  // A fault surfaces in a later, unrelated call, so no task in flight can be blamed or trusted.
  context_.tasks.retire(memory_);
  lanes_->drain();
  const failure_ptr why = context_.failures.add(located_on_rank(fault_));
  for (const std::deque<flight>& flights : flights_) {
    for (const flight& flying : flights) context_.flow.fail(*flying.task, why);
  }
  for (std::size_t index = 0; index != flights_.size(); ++index) {
    while (!flights_[index].empty()) finish_oldest((*lanes_)[index], not_timed);
  }
}

}  // namespace sidus::detail
