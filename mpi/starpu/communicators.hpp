#pragma once

// The program's communicators, all carried by the one cluster over the initial one.
//
// Each has its own set of tags, named without a collective: by its members and, among those with the same
// members, by the order of registration.

#include <cstdint>
#include <memory>
#include <vector>

#include <sidus/mpi/cluster.hpp>

#include "base/sync.hpp"

namespace sidus::detail::capi {

struct communicator : std::enable_shared_from_this<communicator> {
  /// Refuses a rank that it does not have.
  void require_rank(int other, const char* function) const {
    if (other < 0 || other >= size) [[unlikely]]
      refuse_rank(other, function);
  }
  /// The same, and one that the cluster does not have.
  [[nodiscard]] int in_cluster(int other, const char* function) const {
    if (other < 0 || other >= size || members[static_cast<std::size_t>(other)] < 0) [[unlikely]]
      refuse_rank(other, function);
    return members[static_cast<std::size_t>(other)];
  }
  [[noreturn]] void refuse_rank(int other, const char* function) const;

  /// Null once the program has freed it.
  MPI_Comm handle = MPI_COMM_NULL;
  int rank = 0;
  int size = 0;
  /// Each one's rank in the cluster, or -1.
  std::vector<int> members;
  /// 0 for the initial one and the world.
  unsigned ordinal = 0;
  /// That of its channels.
  std::uint64_t space = 0;
};

class communicator_table {
 public:
  explicit communicator_table(MPI_Comm initial);
  ~communicator_table();
  communicator_table(const communicator_table&) = delete;
  communicator_table& operator=(const communicator_table&) = delete;

  /// Registers one that is new, unless only the program can tell it from another.
  [[nodiscard]] const communicator& at(MPI_Comm ranks, const char* function) {
    return ranks == initial_->handle ? *initial_ : enrol(ranks, false, function);
  }
  const communicator& enrol(MPI_Comm ranks, bool on_request, const char* function);
  /// Null if it is new. This makes no MPI call.
  [[nodiscard]] const communicator* find(MPI_Comm ranks);

 private:
  static int forget(MPI_Comm ranks, int key, void* entry, void* table);
  /// The caller holds `mpi_lock` for these.
  [[nodiscard]] std::shared_ptr<communicator> describe(MPI_Comm ranks) const;
  void add(const std::shared_ptr<communicator>& fresh);

  MPI_Group everyone_ = MPI_GROUP_NULL;
  /// The attribute through which MPI says that a communicator is freed.
  int key_ = MPI_KEYVAL_INVALID;
  std::shared_ptr<communicator> initial_;
  spin_lock lock_;
  std::vector<std::shared_ptr<communicator>> known_;
};

}  // namespace sidus::detail::capi
