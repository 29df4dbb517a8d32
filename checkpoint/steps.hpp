#pragma once

// A save or a load is a few *steps* on each rank. A step is a node of the task graph, so it is ordered by the
// handles that it uses, and the cluster brings it their values. It runs on an I/O thread.
//
// Ranks hear of each other's steps through reports, which are distributed handles. So nothing calls MPI or
// waits inside a step. A problem is part of a report, and not a failed value, so that every step still runs,
// and a load that the program has caught leaves no failure behind.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "fetch_window.hpp"
#include "tiled_dataset.hpp"

namespace sidus::detail::checkpoint {

/// Numbers that ranks add up, and the first problem that any of them has met.
struct report {
  std::vector<std::uint64_t> numbers;
  std::string problem{};
};

/// What a rank has found so far. Thread-safe.
class findings {
 public:
  findings(int rank, std::size_t numbers) : rank_(rank), found_{std::vector<std::uint64_t>(numbers)} {}

  void add(std::size_t index, std::uint64_t amount);
  /// Keeps only the first problem, and says which rank has it unless that is rank 0.
  void add_problem(std::string_view problem);
  /// Runs a function unless there is a problem already. What it throws becomes the problem.
  void attempt(const std::function<void()>& work);
  [[nodiscard]] std::string problem();
  /// Returns the report, and starts the numbers afresh.
  [[nodiscard]] report take();

 private:
  const int rank_;
  std::mutex lock_;
  report found_;
};

/// The file, whatever the working directory is when a step runs. Throws `error` if that is no file's name.
[[nodiscard]] std::filesystem::path absolute_path(const std::filesystem::path& file, const label& user);

/// Submits the steps of one save or load. Every rank makes the same calls, except where they say otherwise.
/// The tasks that they take and return are this rank's own.
class step_submitter {
 public:
  /// Throws `error` where a collective call is not allowed.
  step_submitter(mpi::cluster& world, const label& name);

  [[nodiscard]] cluster_state& cluster() const { return *cluster_; }
  [[nodiscard]] int rank() const { return world_.rank(); }

  /// The step that ends this cluster's last save on this rank.
  [[nodiscard]] task last_save() const;
  void set_last_save(const task& ending) const;

  /// A step of this rank alone, which uses no handle.
  task run_here(std::span<const task> after, std::function<void()> work);
  /// A step for each of this rank's tiles, which gets the tile's memory. If the tile has no value, that is a
  /// problem for `found` instead. To read, only rank 0 runs the step of what every rank has.
  void run_on_tiles(const tiled_dataset& dataset, mode how, const task& after,
                    const std::shared_ptr<findings>& found,
                    const std::function<void(const tile_memory&)>& work, std::vector<task>& submitted);

  /// A step on rank 0 makes a report of so many numbers, and then a step on every rank gets it.
  task broadcast(std::size_t numbers, std::span<const task> after, std::function<report()> make,
                 std::function<void(const report&)> hear);
  /// The same, but every rank makes a report, and a step on rank 0 may change their sum before all get it.
  task add_up(std::size_t numbers, std::span<const task> after, std::function<report()> make,
              std::function<void(report&)> conclude, std::function<void(const report&)> hear);

 private:
  /// Gets the step's handles, and the failure of an input, if any. It fails the step by throwing.
  using step_body = std::function<void(node&, const failure_ptr&)>;
  enum class route : std::uint8_t { runtime, cluster };

  task submit(route through, std::span<const use> uses, std::span<const task> after, step_body body,
              const rank_choice* executor = nullptr, const std::shared_ptr<fetch_window>& window = {});
  /// One report for each rank, of which a rank makes only the handles that it names.
  [[nodiscard]] mpi::tiled_matrix<std::uint64_t> make_reports(std::size_t numbers);
  void fill(data* own_report, std::span<const task> after, std::function<report()> make);
  task tell_everyone(data* root_report, std::function<void(const report&)> hear);

  mpi::cluster& world_;
  const std::shared_ptr<cluster_state> cluster_;
  const label name_;
};

}  // namespace sidus::detail::checkpoint
