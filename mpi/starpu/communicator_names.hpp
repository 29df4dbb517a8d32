#pragma once

// Tells the messages of one communicator from those of another that has the same ranks, without a collective.
//
// Each rank gives the communicator a name of its own choice, which is the space of the channels that it sends
// on. Before its first message to a peer, it sends that name on the communicator itself, so MPI keeps the
// names of different communicators apart. A send never waits for this. A receive does, in `receive_queue`.

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include <sidus/mpi/cluster.hpp>

namespace sidus::detail::capi {

/// It lasts as long as the communicator, however often the layer restarts. Ranks are the communicator's.
class communicator_names {
 public:
  /// The caller holds `mpi_lock`. `peers` is the size of the communicator, or of its remote group.
  [[nodiscard]] static std::shared_ptr<communicator_names> of(MPI_Comm ranks, int peers);
  communicator_names(MPI_Comm ranks, int peers);

  [[nodiscard]] std::uint64_t own() const { return own_; }
  /// It is 0 until the rank's name has been taken.
  [[nodiscard]] std::uint64_t given_by(int rank) const { return theirs_[static_cast<std::size_t>(rank)]; }
  [[nodiscard]] bool is_sent_to(int rank) const { return is_sent_[static_cast<std::size_t>(rank)]; }

  // The caller holds `mpi_lock` for these.

  void send_to(int rank);
  /// Takes the names that have come.
  void receive();
  /// How many that has taken so far.
  [[nodiscard]] int received() const { return received_; }

 private:
  static int forget(MPI_Comm ranks, int key, void* kept, void* extra);

  /// Null once the program has freed it.
  MPI_Comm ranks_;
  const int tag_;
  const std::uint64_t& own_;
  std::vector<std::atomic<std::uint64_t>> theirs_;
  std::vector<std::atomic<bool>> is_sent_;
  int received_ = 0;
};

}  // namespace sidus::detail::capi
