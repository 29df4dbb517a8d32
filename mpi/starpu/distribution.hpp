#pragma once

// A handle's owner and tag, who has a copy of it, and who has contributed to its open reduction. Each rank
// keeps these from the same calls, so the two ends of a transfer agree without talking.
//
// Changes, and the transfers that go with them, are under `submission_lock`. Two flags say whether there is
// anything to change, so that a rank which a task does not concern takes no lock.

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "distribution/reduction_tree.hpp"
#include "distribution/transfer_planner.hpp"
#include "transfer_requests.hpp"

namespace sidus::detail::capi {

inline constexpr int no_rank = -1;
inline constexpr std::int64_t no_tag = -1;

struct distribution final : handle_annex {
  static constexpr std::size_t unlisted = ~std::size_t{0};
  static constexpr int this_process = -2;

  explicit distribution(handle_state& of) : handle(of) {}
  void before_unregister(starpu_data_handle_t ending, bool coherent) override;

  /// Adds it to one of the layer's lists unless it is there, or takes it out.
  void list(std::vector<distribution*>& others, std::size_t distribution::*place);
  void unlist(std::vector<distribution*>& others, std::size_t distribution::*place);
  /// Whether this rank has received the current value.
  [[nodiscard]] bool has_copy() { return copies.find_copy(this_process) != nullptr; }

  int owner = no_rank;
  std::atomic<bool> is_cached{false};
  std::atomic<bool> is_reducing{false};
  /// Whether this rank's value may be one that the owner has too, and so is no part of a sum.
  std::atomic<bool> holds_owners_value{false};
  std::int64_t tag = no_tag;
  handle_state& handle;
  MPI_Comm registered_on = MPI_COMM_WORLD;

  /// It names ranks by process, since two communicators may give a rank different numbers, or two ranks the
  /// same. This rank is `this_process`.
  transfer_planner<given_copy> copies;
  /// The node that had last written the value when a copy was last sent.
  task_ref sent_after;
  /// This rank's number, if it `has_copy`.
  int received_as = no_rank;
  /// A copy that the program has received by hand is never checked or evicted.
  bool is_received_by_hand = false;
  /// Whether an eviction has been submitted since the last read.
  bool is_evicted = false;
  std::size_t place_in_cached = unlisted;
  copy_cache::entry evictable;
  checked_copy received;

  contributors parts;
  std::shared_ptr<const communicator> reduced_over;
  std::size_t place_in_reducing = unlisted;
  /// What starpu_mpi_data_get_redux_map last gave.
  std::vector<char> contributor_map;
};

/// Null if it has none.
[[nodiscard]] inline distribution* distribution_of(const handle_state& handle) {
  return static_cast<distribution*>(handle.mpi.get());
}

[[noreturn]] void refuse_owner(const mpi_call& call, const handle_state& handle);

/// Refuses a handle whose owner is neither one of the call's ranks nor STARPU_MPI_PER_NODE.
[[nodiscard]] inline distribution& owned(const mpi_call& call, starpu_data_handle_t handle) {
  distribution* const found = distribution_of(checked(handle, call.function));
  if (found == nullptr || found->owner == no_rank || found->owner >= call.ranks.size) [[unlikely]]
    refuse_owner(call, *handle);
  return *found;
}

/// Refuses a handle that has none.
[[nodiscard]] std::int64_t tag_of(const mpi_call& call, const distribution& shared);

// Copies (distribution.cpp)

/// Whether this rank has a part in bringing the value to `reader`, or in taking it back.
[[nodiscard]] inline bool crosses(const mpi_call& call, const distribution& shared, int reader) {
  const int me = call.ranks.rank;
  return part_in_read(shared.owner, reader, me) && shared.owner >= 0 && reader >= 0;
}
struct read_request {
  int reader;
  read_kind kind;
  int priority = 0;
  bool synchronous = false;
  /// Only a receive that takes place calls it.
  c_callback done{};
};
/// Does that part. Returns what a blocking call waits for, which may be null.
task_ref bring(const mpi_call& call, distribution& shared, const read_request& wanted);
/// For the checking mode. A rank may skip tasks and leave out handles, so that compares only writes and
/// transfers. Unless the transfer `is_ordered`, the other end may make it at another point of its program.
void log_transfer(const mpi_call& call, const distribution& shared, const char* verb, int executor,
                  bool is_ordered = true);
/// This rank has a value that its owner has too, and that it may evict.
void note_spare_value(layer& now, distribution& shared);
/// The program is giving this rank's value a use that Sidus cannot follow, so it is not to be evicted.
void keep_value(layer& now, distribution& shared);
/// Comes before a task's transfers, under no lock. If they need copies evicted, it waits for a while until
/// those have arrived, since only then is it known whether they are pushed, and the budget counts on their
/// room. Giving up is safe: a copy that turns out to be pushed then exceeds the budget (copy_checker.hpp).
void await_victims(const mpi_call& call, std::span<const starpu_data_descr> buffers);
/// Tries to free so many bytes, and returns whether it has found any.
bool evict_copies(layer& now, std::size_t bytes, bool only_idle);
/// Forgets who has the value, and invalidates this rank's copy if it has received one.
void forget_copies(layer& now, distribution& shared);
/// Ordered like a write.
void drop_value(layer& now, handle_state& handle);
/// Also invalidates a value that was not received, unless this rank owns it.
void flush(const mpi_call& call, distribution& shared);
/// Comes before the clusters close: tells the other ranks that no more reads will come.
void close_distributions(layer& ending);
/// For the layer's end, which the handles may outlive.
void forget_distributions(layer& ending);

// Reductions (reductions.cpp)

/// Comes before the task that contributes. With `keeps_value`, what the contributor has is part of the sum.
void note_contribution(const mpi_call& call, distribution& shared, int contributor, bool keeps_value);
/// Folds the open reduction, if there is one, into the owner. An arity below 2 is flat.
void settle(layer& now, distribution& shared, const char* function, int priority = 0, int arity = 0);
void settle_all(layer& now, const char* function);

// Choosing a task's rank (selection.cpp)

/// It is `no_rank` if the NULL handles show only that this rank has no part.
[[nodiscard]] int select_rank(const mpi_call& call, int policy, std::span<const starpu_data_descr> buffers);

}  // namespace sidus::detail::capi
