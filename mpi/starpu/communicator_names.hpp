#pragma once

// Tells the messages of one communicator from those of another that has the same ranks, without a collective.
//
// Each rank gives the communicator a name of its own choice, which is the space of the channels that it sends
// on. Before its first message to a peer, it sends that name on the communicator itself, so MPI keeps the
// names of different communicators apart. A send never waits for this. A receive does, in `receive_queue`.

#include <atomic>
#include <cstdint>
#include <list>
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
  /// Counts the receives that are held back for a rank, or for any if it is negative. The names that those
  /// need are taken even if the program frees the communicator first.
  void count_awaiting(int rank, int change) {
    (rank < 0 ? awaiting_any_ : awaiting_[static_cast<std::size_t>(rank)]) += change;
  }

  // The caller holds `mpi_lock` for these.

  void send_to(int rank);
  /// Takes the names that have come.
  void receive();
  /// Lets MPI finish freeing the communicator, once no receive needs the names that are still to come.
  void cancel_unawaited();
  /// How many `receive` has taken so far.
  [[nodiscard]] int received() const { return received_; }

 private:
  static int forget(MPI_Comm ranks, int key, void* kept, void* extra);
  [[nodiscard]] bool is_awaited(int rank) const {
    return awaiting_any_ != 0 || awaiting_[static_cast<std::size_t>(rank)] != 0;
  }

  /// A receive of a name. It keeps a freed communicator alive inside MPI.
  struct late_name {
    int rank;
    std::uint64_t name = 0;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  /// Null once the program has freed it.
  MPI_Comm ranks_;
  const int tag_;
  const std::uint64_t& own_;
  std::vector<std::atomic<std::uint64_t>> theirs_;
  std::vector<std::atomic<bool>> is_sent_;
  std::vector<std::atomic<int>> awaiting_;
  std::atomic<int> awaiting_any_{0};
  std::list<late_name> late_;
  int received_ = 0;
};

}  // namespace sidus::detail::capi
