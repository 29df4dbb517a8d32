#pragma once

// What the scheduler's tests build their scenes from.

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include <sidus/policy.hpp>
#include <sidus/workers.hpp>

#include "support/helpers.hpp"

namespace sidus {

inline std::ostream& operator<<(std::ostream& out, worker which) {
  return out << (which.kind == processor::cpu ? "CPU " : "device ") << which.index;
}

}  // namespace sidus

namespace sidus::test {

constexpr worker cpu(int index) { return {processor::cpu, index}; }
constexpr worker gpu(int index) { return {processor::cuda, index}; }

/// Gives a worker the oldest task that it can run.
class oldest_first : public scheduling_policy {
 public:
  void push(const ready_task& task) override { waiting.push_back(task); }
  std::optional<ready_task> pop(worker asking) override {
    return take([&](const ready_task& task) { return task.can_run_on(asking); });
  }

 protected:
  template <class Wanted>
  std::optional<ready_task> take(Wanted wanted) {
    const auto found = std::ranges::find_if(waiting, wanted);
    if (found == waiting.end()) return std::nullopt;
    ready_task task = *found;
    waiting.erase(found);
    return task;
  }

  std::deque<ready_task> waiting;
};

/// The policy of that name, or for "own" an `oldest_first`.
inline settings under(const std::string& policy, int cpu_workers) {
  settings wanted = cpus(cpu_workers);
  wanted.store_models = false;
  wanted.policy = policy == "own" ? "default" : policy;
  if (policy == "own") wanted.own_policy = std::make_shared<oldest_first>();
  return wanted;
}

/// Keeps a CPU worker busy from its construction until `release` or its end.
class occupation {
 public:
  occupation(runtime& rt, worker whom) {
    rt.submit("occupy", on_worker(whom), [state = state_] {
      state->arrived.open();
      state->released.pass();
    });
    state_->arrived.pass();
  }
  ~occupation() { release(); }
  occupation(const occupation&) = delete;
  occupation& operator=(const occupation&) = delete;
  void release() { state_->released.open(); }

 private:
  struct gates {
    gate arrived;
    gate released;
  };
  std::shared_ptr<gates> state_ = std::make_shared<gates>();
};

/// What bodies on several threads saw, in order.
template <class Entry>
class journal {
 public:
  void add(Entry entry) {
    const std::lock_guard held(lock_);
    entries_.push_back(entry);
  }
  [[nodiscard]] std::vector<Entry> entries() {
    const std::lock_guard held(lock_);
    return entries_;
  }

 private:
  std::mutex lock_;
  std::vector<Entry> entries_;
};

using sightings = journal<std::optional<worker>>;

/// A body for any processor and any accesses, which notes its worker.
inline auto reports_to(sightings& seen) {
  return [&seen](auto&&... /*unused*/) { seen.add(this_worker()); };
}

}  // namespace sidus::test
