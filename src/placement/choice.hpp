#pragma once

// Where a task goes.
//
// Each place that may run it makes an offer: when the task would end there, counting the work that would come
// first, the copies and its own length, plus the price of its energy. The best offer wins. Less urgent work
// does not count, so a slow place wins only a task that the fast one would not have reached sooner.
//
// A place whose time is unknown, or may be out of date, gets the task as a trial when its offer, from a guess
// if need be, loses no more than can be afforded. Behind a long queue it loses nothing. Otherwise it draws on
// its credit, a small share of the time that such tasks have spent elsewhere, and on the run's allowance.
//
// While a time is unknown or still settling, the best place gets only enough tasks to keep it busy, and the
// rest are held. Otherwise a burst of ready tasks would all be placed before anything was known.

#include <cstdint>
#include <optional>
#include <span>

#include "data/data.hpp"
#include "placement/backlog.hpp"
#include "placement/link_table.hpp"
#include "placement/model_table.hpp"

namespace sidus::detail {

/// The places that can run a task.
struct place_options {
  /// A bit for each memory. Never 0.
  std::uint32_t places;
  /// How many of the CPU workers may run it.
  int cpu_workers;
};

struct place_state {
  /// The same for identical devices, and 0 for the CPUs.
  std::size_t product;
  int workers;
  /// A device with cores of its own.
  bool accelerates;
  backlog queue;
  /// The most times faster than a CPU worker that it has been on a long task; 0 until one has run on both.
  double lead = 0;
};

struct place_decision {
  std::size_t place;
  double run_ns;
  double copy_ns;
  /// A bit for each product that could have had the task.
  std::uint32_t rivals = 0;
  bool trial = false;
  double stake_ns = 0;
};

/// What delays a task, beside the queues.
struct task_delays {
  double predecessors_ns = 0;
  /// The held tasks that come before it.
  std::size_t held = 0;
};

/// All that a choice depends on, beside the task and its model.
struct choice_inputs {
  /// In the order of their memories.
  std::span<const place_state> places;
  const link_table& links;
  /// On each device.
  int streams;
  double ns_per_joule;
  /// What trials may still lose in this run.
  double allowance_ns;
};

/// Nothing if the task should be held.
[[nodiscard]] std::optional<place_decision> choose_place(const choice_inputs& inputs, node& task,
                                                         const task_model& model, place_options allowed,
                                                         task_delays late);

/// Gives credit to the places that lost, and takes that of the chosen one.
void settle_credit(const place_state& there, task_model& model, const place_decision& made);

}  // namespace sidus::detail
