#pragma once

// What has been measured for the programs' performance models, by symbol and footprint. Thread-safe.
//
// The engine's store knows names and sizes. A history model's figures go there at shutdown, under the name
// "symbol #implementation footprint". A regression model's go there at once, without the footprint, and the
// engine predicts other sizes from them.

#include <starpu.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/node.hpp"

namespace sidus::detail::capi {

[[nodiscard]] inline bool is_measured(const starpu_perfmodel* model) {
  return model != nullptr && model->type >= STARPU_HISTORY_BASED;
}

/// What a model tells tasks apart by.
struct history_key {
  std::string symbol;
  unsigned implementation = 0;
  std::uint32_t footprint = 0;
  std::size_t bytes = 0;
  double flops = 0;
  /// Whether the size alone counts.
  bool regresses = false;

  [[nodiscard]] std::string stored_name(bool with_footprint) const;
};

/// It calls the model's and the layouts' functions (expected_costs.cpp).
[[nodiscard]] history_key history_key_of(const starpu_perfmodel& model, starpu_task& task,
                                         starpu_perfmodel_arch* arch, unsigned implementation);

// While the API is started. Times are in microseconds.
void add_to_history(const history_key& key, memory_id memory, double took, unsigned runs = 1);
/// Only the engine can time a device's kernel. This notes the name and size under which it does.
void note_device_run(const history_key& key, node& task);
[[nodiscard]] std::optional<double> time_in_history(const history_key& key, memory_id memory);
/// As the store names the processors of a memory, such as "cuda:NVIDIA H200".
[[nodiscard]] std::string product_in(memory_id memory);

struct measurement {
  std::string symbol;
  std::string product;
  unsigned implementation = 0;
  /// Nothing for a stored figure that goes by size alone.
  std::optional<std::uint32_t> footprint;
  std::size_t bytes = 0;
  double flops = 0;
  double mean = 0;
  /// The store keeps neither of these, so a figure from there counts as one run.
  double deviation = 0;
  std::uint64_t runs = 1;
};

// At any time.
/// This run's and the store's, in the order of their fields. A null symbol means all.
[[nodiscard]] std::vector<measurement> known_measurements(const char* symbol);
/// Empty if there is none.
[[nodiscard]] std::string store_directory();

}  // namespace sidus::detail::capi
