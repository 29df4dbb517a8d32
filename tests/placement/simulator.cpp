#include "placement/simulator.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <stdexcept>
#include <unordered_map>

namespace sidus::test {
namespace {

constexpr std::size_t streams = 4;
constexpr double issue_ns = 5'000, copy_latency_ns = 8'000, load_limit_ns = 3e6;
constexpr std::size_t flight_limit = 256;
constexpr double never = std::numeric_limits<double>::infinity();

nanoseconds as_time(double ns) { return nanoseconds(static_cast<nanoseconds::rep>(ns)); }

class simulator {
 public:
  simulator(const program& graph, test_bed& bed)
      : graph_(graph), bed_(bed), idle_workers_(bed.allowed_workers) {
    for (std::size_t i = 0; i != graph.values; ++i) values_.push_back({&bed.value(graph.value_bytes)});
    for (const job& each : graph.jobs) link(each);
  }

  outcome run() {
    for (task& each : tasks_) {
      if (each.unfinished == 0) place(each);
    }
    while (result_.cpu_tasks + result_.device_tasks != std::ssize(tasks_)) {
      start_cpu_tasks();
      issue();
      advance();
    }
    result_.seconds = now_ / 1e9;
    return result_;
  }

 private:
  struct task {
    const job* what;
    node* self;
    std::vector<task*> successors{};
    int unfinished = 0;
    int unissued = 0;
    bool offered = false;
    // On the device.
    bool launched = false;
    double left_ns = 0;
    double began = -1;
    double host_ns = 0;
  };
  struct value {
    detail::data* handle;
    task* writer = nullptr;
    std::vector<task*> readers{};
    /// When it is there, on the host and on the device.
    std::array<double, 2> arrives{};
  };
  struct stream {
    std::deque<task*> flights;
    double load_ns = 0;
    std::array<bool, 2> loaded{};
  };
  using queue = std::multimap<int, task*, std::greater<>>;

  void link(const job& what) {
    std::vector<detail::use> uses{{values_[what.updates].handle, mode::read_write}};
    for (const std::size_t index : what.reads) uses.push_back({values_[index].handle, mode::read});
    task& fresh = tasks_.emplace_back(task{&what, &bed_.task(what.name, uses, what.priority)});
    by_node_[fresh.self] = &fresh;
    const auto follow = [&](task* earlier) {
      if (earlier == nullptr) return;
      earlier->successors.push_back(&fresh);
      fresh.unissued = ++fresh.unfinished;
    };
    for (const std::size_t index : what.reads) {
      follow(values_[index].writer);
      values_[index].readers.push_back(&fresh);
    }
    follow(std::exchange(values_[what.updates].writer, &fresh));
    for (task* reader : std::exchange(values_[what.updates].readers, {})) follow(reader);
  }

  void enqueue(task& placed) {
    placed.offered = true;
    (placed.self->place == host ? for_cpus_ : for_device_).emplace(placed.what->priority, &placed);
  }
  void place(task& ready) {
    ready.offered = true;
    if (bed_.places.place(*ready.self)) enqueue(ready);
  }
  void offer_ahead(task& next) {
    if (--next.unissued == 0 && next.unfinished != 0 && bed_.places.place_ahead(*next.self, device))
      enqueue(next);
  }

  void finish(task& done, double took_ns) {
    const bool on_cpu = done.self->place == host;
    ++(on_cpu ? result_.cpu_tasks : result_.device_tasks);
    detail::node_list released = bed_.places.finished(*done.self, done.self->timed ? as_time(took_ns) : -1ns);
    while (node* next = released.pop()) enqueue(*by_node_.at(next));
    for (task* next : done.successors) {
      --next->unfinished;
      if (on_cpu) offer_ahead(*next);
      if (next->unfinished == 0 && !next->offered) place(*next);
    }
  }

  /// Returns when the task's values are in its place.
  double fetch(const task& user) {
    const memory_id to = user.self->place;
    const auto side = static_cast<std::size_t>(to);
    double ready = now_;
    std::vector<std::size_t> inputs = user.what->reads;
    inputs.push_back(user.what->updates);
    for (const std::size_t index : inputs) {
      value& input = values_[index];
      if ((input.handle->status & detail::status_bit(to)) == 0) {
        const double took =
            copy_latency_ns + static_cast<double>(graph_.value_bytes) / graph_.copy_bytes_per_ns;
        input.arrives[side] = link_free_[side] = std::max(link_free_[side], now_) + took;
        bed_.places.observe_copy(to == host ? device : host, to, graph_.value_bytes, as_time(took));
      }
      ready = std::max(ready, input.arrives[side]);
    }
    test_bed::move_values(*user.self);
    return ready;
  }

  void start_cpu_tasks() {
    for (; idle_workers_ != 0 && !for_cpus_.empty(); --idle_workers_) {
      task& next = *for_cpus_.extract(for_cpus_.begin()).mapped();
      events_.emplace(fetch(next) + next.what->cpu_ns, [this, &next] {
        ++idle_workers_;
        finish(next, next.what->cpu_ns);
      });
    }
  }

  stream& stream_for(const task& next) {
    for (stream& each : streams_) {
      if (!each.flights.empty() && std::ranges::count(each.flights.back()->successors, &next) != 0)
        return each;
    }
    return *std::ranges::min_element(streams_, {}, &stream::load_ns);
  }

  void issue() {
    std::size_t flying = 0;
    double load_ns = 0;
    for (const stream& each : streams_) {
      flying += each.flights.size();
      load_ns += each.load_ns;
    }
    const bool has_room = flying < 2 * streams || (flying < flight_limit && load_ns < load_limit_ns);
    if (issuing_ || !has_room || for_device_.empty()) return;

    task& next = *for_device_.extract(for_device_.begin()).mapped();
    stream& chosen = stream_for(next);
    chosen.flights.push_back(&next);
    chosen.load_ns += next.self->expected_ns;
    next.left_ns = next.what->device_ns;
    next.host_ns =
        issue_ns + (std::exchange(chosen.loaded[next.what->library], true) ? 0 : graph_.first_call_ns);
    issuing_ = true;
    events_.emplace(now_ + next.host_ns, [this, &next] {
      issuing_ = false;
      for (task* successor : next.successors) offer_ahead(*successor);
    });
    events_.emplace(std::max(fetch(next), now_ + next.host_ns), [&next] { next.launched = true; });
  }

  /// To the next event, or to the end of a kernel.
  void advance() {
    std::vector<stream*> running;
    stream* first = nullptr;
    for (stream& each : streams_) {
      if (each.flights.empty() || !each.flights.front()->launched || each.flights.front()->unfinished != 0)
        continue;
      running.push_back(&each);
      task& head = *each.flights.front();
      if (head.began < 0) head.began = now_;
      if (first == nullptr || head.left_ns < first->flights.front()->left_ns) first = &each;
    }
    const auto sharing = static_cast<double>(running.size());
    const double kernel_ends = first != nullptr ? now_ + first->flights.front()->left_ns * sharing : never;
    const double next = std::min(kernel_ends, events_.empty() ? never : events_.begin()->first);
    if (next == never) throw std::logic_error("tasks are left, but nothing runs");
    for (stream* each : running) each->flights.front()->left_ns -= (next - now_) / sharing;
    now_ = next;
    bed_.now = as_time(now_);

    if (first == nullptr || next != kernel_ends) return events_.extract(events_.begin()).mapped()();
    task& done = *first->flights.front();
    first->flights.pop_front();
    first->load_ns = first->flights.empty() ? 0 : first->load_ns - done.self->expected_ns;
    finish(done, std::max(done.host_ns, now_ - done.began));
  }

  const program& graph_;
  test_bed& bed_;
  std::vector<value> values_;
  std::deque<task> tasks_;
  std::unordered_map<const node*, task*> by_node_;

  double now_ = 0;
  std::multimap<double, std::function<void()>> events_;
  queue for_cpus_;
  queue for_device_;
  int idle_workers_;
  std::array<stream, streams> streams_;
  bool issuing_ = false;
  std::array<double, 2> link_free_{};
  outcome result_;
};

}  // namespace

outcome play(const program& graph, test_bed& bed) { return simulator(graph, bed).run(); }

}  // namespace sidus::test
