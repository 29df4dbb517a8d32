#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "cluster_state.hpp"
#include "wire.hpp"

namespace sidus::detail {

/// A cluster over an MPI communicator: its collectives.
class mpi_cluster final : public cluster_state {
 public:
  /// With `takes_devices`, MPI is given device buffers whatever it and the settings say.
  mpi_cluster(const std::shared_ptr<engine>& runtime, MPI_Comm ranks, const transport_limits& limits = {},
              bool takes_devices = false);

  /// The cluster's destructor, its runtime's or MPI_Finalize does it, whichever comes first.
  void close() noexcept override;
  void wait(std::source_location where) override;
  /// Over any communicator. Messages keep moving meanwhile.
  void barrier(MPI_Comm ranks, std::source_location where);

 private:
  struct verdict {
    /// The lowest rank that has failed, or else that has met a cancellation, or else `size_`.
    int failed;
    bool any_unwinding;
    /// Whether the ranks have inferred different transfers.
    bool out_of_step;
    bool any_unfinished;
    bool any_moved;
    bool only_cancelled = false;
  };
  /// What a rank tells the others.
  struct stance {
    failure_ptr failed{};
    bool closing = false;
    bool unwinding = false;
    bool unfinished = false;
    /// Whether anything has happened on it since the last round.
    bool moved = false;
  };

  /// Starts a non-blocking collective and polls until it ends, or until `give_up` says so.
  template <class Start, class GiveUp>
  bool collective(Start start, GiveUp give_up);
  template <class Start>
  void collective(Start start);

  /// Waits until `is_over`, or until this rank has been quiet for so long. A rank that stays busy comes back
  /// now and then too, so that the others hear of it and see no stall. Returns whether anything has run or
  /// ended.
  bool await_round(const std::function<bool()>& is_over, patience& quiet, wait_style style);
  /// Sends each peer its text, and returns theirs.
  [[nodiscard]] std::vector<std::string> exchange_texts(const std::map<int, std::string>& outgoing);
  /// For the checking mode: the first difference between this rank's program and another's, or null.
  [[nodiscard]] failure_ptr compare_programs();
  void meet(const transport_limits& limits, bool takes_devices);
  /// If any rank is traced, passes a series of barriers, from whose times a reader aligns the clocks.
  void compare_clocks(std::uint32_t series);
  [[nodiscard]] verdict agree(const stance& mine);
  /// Waits, in rounds, for the work of all ranks. This rank's first failure goes in `mine`.
  [[nodiscard]] verdict await_everyone(failure_ptr& mine);
  /// Returns this rank's part of the explanation.
  [[nodiscard]] failure_ptr explain_imbalance();
  void wait_while_unwinding(const std::function<bool()>& over) noexcept override;
  void finish_together(bool any_unwinding);
  void take_all_batches();

  const int exceptions_at_start_ = std::uncaught_exceptions();
  bool has_warned_of_doubt_ = false;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  bool any_traced_ = false;
  /// The transport's.
  wire* line_ = nullptr;
};

}  // namespace sidus::detail
