#pragma once

// The time and energy of tasks: by history for each name and list of sizes, and by regression over the sizes
// of a name. Figures are kept for each product. Not thread-safe.
//
// The table is bounded. A name with too many sizes gets models for size classes, and when there are too many
// names or models, further tasks share nameless ones, which are not stored.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/node.hpp"
#include "placement/estimate.hpp"
#include "placement/records.hpp"

namespace sidus::detail {

struct task_family;

/// The sizes of a task's handles.
class size_list {
 public:
  void add(std::uint64_t bytes);
  [[nodiscard]] std::span<const std::uint64_t> each() const { return {sizes_.data(), count_}; }
  [[nodiscard]] std::uint64_t total() const { return total_; }

 private:
  std::array<std::uint64_t, most_sizes> sizes_{};
  std::size_t count_ = 0;
  std::uint64_t total_ = 0;
};

struct task_model {
  struct figures {
    estimate time_ns;
    /// From other sizes, or 0.
    double predicted_ns = 0;
    std::optional<double> joules;
    stamp updated = 0;

    // Placement's own. choice.hpp says what credit and trials are.
    double credit_ns = 0;
    std::uint32_t placed = 0;
    std::uint32_t unfinished = 0;
    std::uint8_t rechecks = 0;
    bool on_trial = false;

    /// 0 if it is unknown.
    [[nodiscard]] double expected_ns() const { return time_ns.known() ? time_ns.value() : predicted_ns; }
    [[nodiscard]] bool predicted() const { return !time_ns.known() && predicted_ns > 0; }
    /// Whether placement may rely on it without waiting for a measurement.
    [[nodiscard]] bool trusted() const { return time_ns.samples() != 0 || predicted(); }
  };

  task_family* family = nullptr;
  size_list sizes;
  /// For each product.
  std::vector<figures> on;
  /// The family's revision that the predictions come from.
  std::uint32_t revision = 0;
  bool used = false;
  /// Placement's own: the tasks that wait for a measurement, the most urgent first.
  std::multimap<int, node*, std::greater<>> held;
};

/// The models of one name.
struct task_family {
  struct energy {
    double joules = 0;
    /// In this run.
    int samples = 0;
    stamp updated = 0;
    /// What it was when it last changed the revision.
    double announced = -1;
  };

  std::vector<task_model*> models;
  /// For each product, by bytes.
  std::vector<std::map<std::uint64_t, energy>> energies;
  /// For each place, how many of its timed runs there have ended, as far as first runs go.
  std::vector<int> runs;
  /// Changes whenever predictions should be made again.
  std::uint32_t revision = 1;
};

class model_table {
 public:
  /// Beside what the store held.
  static constexpr std::size_t most_names = 4096, most_models = 16384, most_energies = 16384;
  static constexpr std::size_t most_exact_sizes = 128;

  /// `products` outlives the table.
  model_table(std::span<const std::string> products, std::size_t places, const records& stored);

  /// A model lasts as long as the table.
  [[nodiscard]] task_model& model_of(node& task);
  [[nodiscard]] task_model& model_of(std::string_view name, const size_list& sizes);
  /// Brings predictions and energies up to date.
  static void refresh(task_model& model) {
    if (model.revision != model.family->revision) predict(model);
  }
  /// Returns whether the time was believed.
  static bool learn(task_model& model, std::size_t product, double took_ns, bool first_run);

  void record_energy(std::string_view name, std::size_t product, std::uint64_t bytes, double joules);
  [[nodiscard]] std::optional<double> time_ns(std::string_view name, std::size_t product,
                                              std::uint64_t bytes) const;
  [[nodiscard]] std::optional<double> joules(std::string_view name, std::size_t product,
                                             std::uint64_t bytes) const;

  /// Adds what this run has learned.
  void report(records& learned) const;

 private:
  static void predict(task_model& model);
  [[nodiscard]] task_family blank_family() const;
  /// Null if the name is new and there is no room for it.
  task_family* family_named(std::string_view name);
  task_model& model_in(task_family& family, std::uint64_t key, const size_list& sizes);

  std::span<const std::string> products_;
  std::size_t places_;
  std::map<std::string, task_family, std::less<>> families_;
  task_family nameless_;
  /// By a hash of the name and the sizes.
  std::unordered_map<std::uint64_t, task_model> models_;
  std::size_t stored_names_ = 0;
  std::size_t stored_models_ = 0;
  std::size_t new_energies_ = 0;
};

}  // namespace sidus::detail
