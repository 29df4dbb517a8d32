#pragma once

// The program's communicators. The cluster over the initial one carries those that lie within it, and one
// over MPI_COMM_WORLD the rest.
//
// Each has its own set of tags. Those of the world and the initial one have fixed spaces, and
// communicator_names.hpp says how the others get theirs.

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <sidus/mpi/cluster.hpp>

#include "base/sync.hpp"
#include "communicator_names.hpp"
#include "transport/matching.hpp"

namespace sidus::detail::capi {

struct communicator : std::enable_shared_from_this<communicator> {
  /// Refuses a rank that it does not have.
  void require_rank(int other, const char* function) const {
    if (other < 0 || other >= size) [[unlikely]]
      refuse_rank(other, function);
  }
  /// The same, and gives its rank in the cluster.
  [[nodiscard]] int in_cluster(int other, const char* function) const {
    require_rank(other, function);
    return members[static_cast<std::size_t>(other)];
  }
  [[nodiscard]] int process_of(int other) const { return processes[static_cast<std::size_t>(other)]; }
  /// The space that a rank sends in, once that is known.
  [[nodiscard]] std::optional<std::uint64_t> space_of(int other) const {
    if (!names) return space;
    const std::uint64_t name = names->given_by(other);
    return name != 0 ? std::optional(name) : std::nullopt;
  }
  /// The rank's space is known.
  [[nodiscard]] channel channel_from(int other, std::int64_t tag) const {
    return {tag, members[static_cast<std::size_t>(other)], names ? names->given_by(other) : space};
  }
  [[noreturn]] void refuse_rank(int other, const char* function) const;

  /// Null once the program has freed it.
  MPI_Comm handle = MPI_COMM_NULL;
  int rank = 0;
  /// Of an inter-communicator, this and the lists are about the remote group.
  int size = 0;
  int local_size = 0;
  /// Whether it reaches beyond the initial one.
  bool is_outside = false;
  /// Each one's rank in the cluster that carries it.
  std::vector<int> members;
  /// Each one's rank in the initial one, or -1.
  std::vector<int> initial_ranks;
  /// A number for each that is the same whichever communicator it is reached through.
  std::vector<int> processes;
  /// Names its groups, in the same way on all its ranks.
  std::uint64_t groups = 0;
  /// The space that this rank sends in.
  std::uint64_t space = 0;
  /// Null for the initial one and the world.
  std::shared_ptr<communicator_names> names;
};

class communicator_table {
 public:
  explicit communicator_table(MPI_Comm initial);
  ~communicator_table();
  communicator_table(const communicator_table&) = delete;
  communicator_table& operator=(const communicator_table&) = delete;

  /// Registers one that is new.
  [[nodiscard]] const communicator& at(MPI_Comm ranks, const char* function) {
    return ranks == initial_->handle ? *initial_ : enrol(ranks, function);
  }
  [[nodiscard]] const communicator& initial() const { return *initial_; }
  /// Null if it is new. This makes no MPI call.
  [[nodiscard]] const communicator* find(MPI_Comm ranks);

 private:
  [[nodiscard]] const communicator& enrol(MPI_Comm ranks, const char* function);
  static int forget(MPI_Comm ranks, int key, void* entry, void* table);
  /// The caller holds `mpi_lock` for these.
  [[nodiscard]] std::shared_ptr<communicator> describe(MPI_Comm ranks, const char* function) const;
  void add(const std::shared_ptr<communicator>& fresh);

  MPI_Group everyone_ = MPI_GROUP_NULL;
  /// The world's group or, if the initial communicator has spawned processes, its own.
  MPI_Group processes_ = MPI_GROUP_NULL;
  /// The attribute through which MPI says that a communicator is freed.
  int key_ = MPI_KEYVAL_INVALID;
  std::shared_ptr<communicator> initial_;
  spin_lock lock_;
  std::vector<std::shared_ptr<communicator>> known_;
};

}  // namespace sidus::detail::capi
