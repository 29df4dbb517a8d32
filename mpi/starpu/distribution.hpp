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

#include "transfer_requests.hpp"

namespace sidus::detail::capi {

inline constexpr int no_rank = -1;
inline constexpr std::int64_t no_tag = -1;

struct distribution final : handle_annex {
  static constexpr std::size_t unlisted = ~std::size_t{0};

  explicit distribution(handle_state& of) : handle(of) {}
  void before_unregister(starpu_data_handle_t ending, bool coherent) override;

  /// Adds it to one of the layer's lists unless it is there, or takes it out.
  void list(std::vector<distribution*>& others, std::size_t distribution::*place);
  void unlist(std::vector<distribution*>& others, std::size_t distribution::*place);

  int owner = no_rank;
  std::atomic<bool> is_cached{false};
  std::atomic<bool> is_reducing{false};
  /// Whether this rank's value may be one that the owner has too, and so is no part of a sum.
  std::atomic<bool> holds_owners_value{false};
  std::int64_t tag = no_tag;
  handle_state& handle;
  MPI_Comm registered_on = MPI_COMM_WORLD;

  /// This rank's number, if it has received the current value.
  int received_as = no_rank;
  /// By process, since two communicators may give a rank different numbers, or two ranks the same.
  std::vector<bool> sent_to;
  std::size_t place_in_cached = unlisted;

  /// In rising order, without the owner.
  std::vector<int> contributors;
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
  return (me == reader) != (me == shared.owner) && shared.owner >= 0 && reader >= 0;
}
/// That part. Only a receive calls `done`. Returns a null reference if the reader has a copy.
task_ref bring(const mpi_call& call, distribution& shared, int reader, int priority = 0,
               bool synchronous = false, c_callback done = {});
/// Forgets who has the value, and invalidates this rank's copy if it has received one.
void forget_copies(layer& now, distribution& shared);
/// Ordered like a write.
void drop_value(layer& now, handle_state& handle);
/// Also invalidates a value that was not received, unless this rank owns it.
void flush(const mpi_call& call, distribution& shared);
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
