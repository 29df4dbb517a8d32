#pragma once

#include <memory>

#include <sidus/mpi.hpp>

#include "runtime.hpp"

namespace sidus::python {

/// A cluster that Python's objects may outlive. The interpreter's lock guards it.
class python_cluster final : public context {
 public:
  /// `communicator` is a Fortran handle, or empty for the world.
  python_cluster(nb::handle runtime, std::optional<int> communicator);
  ~python_cluster() override;
  python_cluster(const python_cluster&) = delete;
  python_cluster& operator=(const python_cluster&) = delete;

  /// Collective. A rank that is leaving with an exception ends the job if the others need it.
  void close(bool is_unwinding);
  [[nodiscard]] bool is_open() const;

  /// Only during a `context_call`.
  [[nodiscard]] mpi::cluster& typed() const { return *cluster_; }

  python_runtime& local() override { return *local_; }
  [[nodiscard]] bool is_distributed() const override { return true; }
  void require_open(std::source_location where) override;
  void note_interruption() override { is_out_of_step = size != 1; }
  task submit(const detail::submission& wanted) override;
  detail::access_guard acquire(detail::use& wanted, std::optional<int> only_on,
                               std::source_location where) override;
  detail::partition_parts partition(detail::data* parent, std::span<const detail::cut> cuts,
                                    std::source_location where) override;
  void copy(detail::use to, detail::use from, std::source_location where) override;
  void discard(detail::use target, std::source_location where) override;
  void wait(std::source_location where) override;
  recording record(const std::function<void()>& submit_round, std::source_location where) override;
  void replay(const recording& round, std::size_t rounds, std::source_location where) override;

  int rank = 0;
  int size = 0;
  /// An interrupted call has left this rank behind the others, so it can only close.
  bool is_out_of_step = false;

 private:
  const wrapped<python_runtime> local_;
  std::unique_ptr<mpi::cluster> cluster_;
  bool is_open_ = true;
};

}  // namespace sidus::python
