#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <set>

#include "cluster/mpi_endpoint.hpp"
#include "net/wire.hpp"

namespace sidus::detail {

/// A cluster over an MPI communicator: its collectives.
class SIDUS_INTERNAL mpi_cluster final : public mpi_endpoint {
 public:
  /// With `takes_devices`, MPI is given device buffers whatever it and the settings say.
  mpi_cluster(const std::shared_ptr<engine>& runtime, MPI_Comm ranks, const transport_limits& limits = {},
              bool takes_devices = false, port_client* client = nullptr);

  /// The cluster's destructor, its runtime's or MPI_Finalize does it, whichever comes first.
  void close() noexcept override;
  void wait(std::source_location where) override;
  /// Collective: a communicator of the same ranks, for messages that bypass the transport.
  [[nodiscard]] MPI_Comm direct_ranks();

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
    /// For a rank that is closing: one that needs it and so never will, or -1.
    int needed_by = -1;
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

  struct tally {
    std::uint64_t failed, closing, unwinding, unfinished, moved, imbalance, shared_by_threads;
  };

  /// Starts a non-blocking collective and polls until it ends. Returns false instead if this rank is closing,
  /// and another needs it.
  template <class Start>
  bool collective(Start start);
  void enter_phase(rank_phase phase, bool unwinding = false);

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
  void finish_together();
  /// Ends the detector, or leaves it to watch over the exit.
  void retire_detector();
  /// Closes without the others, which are left waiting until the process ends.
  void abandon();
  void take_all_batches();

  const int exceptions_at_start_ = std::uncaught_exceptions();
  bool has_warned_of_doubt_ = false;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  MPI_Comm direct_ranks_ = MPI_COMM_NULL;
  /// The port has these too, but only once the ranks have met.
  int rank_ = 0;
  int size_ = 1;
  bool any_traced_ = false;
  /// The transport's.
  wire* line_ = nullptr;
  std::unique_ptr<deadlock_detector> detector_;
  bool detector_outlives_ = false;
  /// The buffer of `agree`, which may be given up while MPI has it.
  tally sums_{};
  /// This rank's part of the last sum of imbalances.
  std::uint64_t agreed_imbalance_ = 0;
  /// The texts of the messages that a wait has found unreceived.
  std::set<std::string> reported_;
};

}  // namespace sidus::detail
