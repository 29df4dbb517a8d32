// The compiled half of <sidus/models.hpp>.

#include <fmt/core.h>

#include <cmath>

#include <sidus/models.hpp>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus {
namespace {

using detail::memory_id;
using detail::placement;

/// Keeps the engine for as long as it is held.
std::shared_ptr<placement> placement_of(const std::weak_ptr<detail::engine>& state,
                                        std::source_location where) {
  const std::shared_ptr<detail::engine> running = state.lock();
  if (!running || running->stopped())
    detail::misuse(where, "these models belong to a runtime that has ended");
  return {running, &running->scheduling().places()};
}

std::vector<memory_id> memories_of(const placement& places, processor kind) {
  std::vector<memory_id> found;
  for (std::size_t index = 0; index != places.descriptions().size(); ++index) {
    if (places.descriptions()[index].about.kind == kind) found.push_back(static_cast<memory_id>(index));
  }
  return found;
}

memory_id find(const placement& places, models::memory wanted, std::source_location where) {
  const std::vector<memory_id> found = memories_of(places, wanted.kind);
  if (wanted.index < 0 || static_cast<std::size_t>(wanted.index) >= found.size()) {
    detail::misuse(where, fmt::format("there is no memory {} of that kind: the runtime has {}", wanted.index,
                                      found.size()));
  }
  return found[static_cast<std::size_t>(wanted.index)];
}

}  // namespace

models::models(runtime& rt) : state_(detail::door::inside(rt)->weak_from_this()) {}

void models::record_energy(const label& task, processor kind, std::size_t bytes, double joules) {
  if (std::isnan(joules) || joules < 0 || joules > detail::largest_figure) {
    detail::misuse(task.where, fmt::format("the energy of task \"{}\" must be from 0 to 1e18 joules, not {}",
                                           task.text, joules));
  }
  placement_of(state_, task.where)->record_energy(task.text, kind, bytes, joules);
}

std::optional<std::chrono::nanoseconds> models::expected_time(const label& task, processor kind,
                                                              std::size_t bytes) const {
  const auto places = placement_of(state_, task.where);
  for (const memory_id each : memories_of(*places, kind)) {
    if (const auto time = places->expected_time(task.text, each, bytes)) return time;
  }
  return std::nullopt;
}

std::optional<double> models::expected_energy(const label& task, processor kind, std::size_t bytes) const {
  const auto places = placement_of(state_, task.where);
  for (const memory_id each : memories_of(*places, kind)) {
    if (const auto joules = places->expected_energy(task.text, each, bytes)) return joules;
  }
  return std::nullopt;
}

std::optional<link_speed> models::link(memory from, memory to, std::source_location where) const {
  const auto places = placement_of(state_, where);
  const auto cost = places->link(find(*places, from, where), find(*places, to, where));
  if (!cost) return std::nullopt;
  return link_speed{std::chrono::nanoseconds(std::llround(cost->latency_ns)), 1e9 / cost->ns_per_byte};
}

}  // namespace sidus
