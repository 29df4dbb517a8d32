#include "starpu/tasks/edges.hpp"

#include <array>
#include <span>

#include "starpu/core/inherited.hpp"
#include "starpu/core/session.hpp"

namespace sidus::detail::capi {
namespace {

/// Never destroyed, as a static task may end later.
std::unordered_set<gate*>& gate_table() { return process_state<std::unordered_set<gate*>>(); }

/// Follows each change of that table.
void publish_gates() {
  if (running != nullptr) running->has_closed_gates = !gate_table().empty();
}

void trace_opening(gate& opened, std::span<barrier* const> passing) {
  if (opened.heard.empty()) return;
  // A task may be kept from a session that was traced for one that is not.
  if (recorder* trace = running->runtime->trace()) {
    for (const task_ref earlier : opened.heard) {
      for (const barrier* later : passing) trace->ordered(earlier, later->traced);
    }
  }
  opened.heard.clear();
}

void count_end(edge_group& group, const signal& ended, freed_holds& freed) {
  if (ended.source.block != nullptr && group.opens != nullptr) group.opens->heard.push_back(ended.source);
  if (--group.remaining != 0) return;
  group.remaining = group.size;
  if (group.opens != nullptr) group.opens->fill(freed);
  if (group.ends != nullptr) std::exchange(group.ends, nullptr)->release(freed);
}

}  // namespace

std::mutex& edges_lock() {
  static std::mutex& lock = *new std::mutex;
  return lock;
}

bool barrier::try_pass() {
  int count = 0;
  return missing.compare_exchange_strong(count, passed) || count == passed;
}

bool barrier::add_missing() {
  int count = missing.load();
  while (count != passed && !missing.compare_exchange_weak(count, count + 1)) {
  }
  return count != passed;
}

void barrier::release(freed_holds& freed) {
  if (--missing != 0 || !hold) return;
  // It moves only once there is room, since a hold that ended here would ask for the caller's lock.
  freed.push_back(std::move(*hold));
  hold.reset();
}

std::shared_ptr<edge_group> gate::add_group(unsigned size) {
  const auto count = static_cast<int>(size);
  return groups.emplace_back(std::make_shared<edge_group>(edge_group{this, nullptr, count, count}));
}

bool gate::pass(barrier& arriving) {
  if (filled >= groups.size()) {
    filled -= groups.size();
    trace_opening(*this, std::array{&arriving});
    return true;
  }
  waiting.push_back(&arriving);
  gate_table().insert(this);
  publish_gates();
  return false;
}

void gate::fill(freed_holds& freed) {
  if (++filled < groups.size() || waiting.empty()) return;
  filled -= groups.size();
  trace_opening(*this, waiting);
  for (barrier* each : std::exchange(waiting, {})) each->release(freed);
  gate_table().erase(this);
  publish_gates();
}

void gate::clear() {
  for (const auto& group : groups) group->opens = nullptr;
  groups.clear();
  heard.clear();
  filled = 0;
  if (waiting.empty()) return;
  gate_table().erase(this);
  publish_gates();
}

void signal::add_successor(const std::shared_ptr<edge_group>& group, bool has_come, freed_holds& freed) {
  successors.push_back(group);
  if (has_come) count_end(*group, *this, freed);
}

void signal::fire(freed_holds& freed) {
  std::erase_if(successors,
                [](const auto& group) { return group->opens == nullptr && group->ends == nullptr; });
  for (const auto& group : successors) count_end(*group, *this, freed);
}

const std::unordered_set<gate*>& closed_gates() { return gate_table(); }

std::vector<barrier*> empty_closed_gates() {
  std::vector<barrier*> taken;
  for (gate* each : std::exchange(gate_table(), {})) {
    taken.insert(taken.end(), each->waiting.begin(), each->waiting.end());
    each->waiting.clear();
  }
  publish_gates();
  return taken;
}

}  // namespace sidus::detail::capi
