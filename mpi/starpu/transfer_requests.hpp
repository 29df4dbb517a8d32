#pragma once

// Sends and receives of a C program's handles.

#include <atomic>
#include <cstdint>
#include <memory>

#include "layer.hpp"

namespace sidus::detail::capi {

struct transfer_request {
  starpu_data_handle_t handle;
  bool sending;
  /// In the call's communicator; or MPI_PROC_NULL or, for a receive, MPI_ANY_SOURCE.
  int peer;
  std::int64_t tag;
  int priority = 0;
  c_callback done{};
  bool synchronous = false;
  /// If not, it takes no place in the handle's order.
  bool ordered = true;
  /// If set, it is filled in before the transfer ends.
  envelope* outcome = nullptr;
  /// As that of `transfer`.
  std::uint64_t stamp = 0;
  /// For a receive of an owner's value.
  checked_copy* copy = nullptr;
  /// If set, it gives the `version` of a send that has just been linked.
  std::uint64_t (*find_version)(handle_state& handle, task_ref send) = nullptr;
};

/// A transfer that fails ends the process. One with MPI_PROC_NULL ends at once, and gives a null reference.
task_ref post(const mpi_call& call, const transfer_request& wanted);
/// The closure for a transfer that the caller links, and that may never take place. Its peer is a rank.
/// If it does take place, the caller adds the handle's size to its `counter`, where that is set.
[[nodiscard]] c_transfer make_transfer(const mpi_call& call, const transfer_request& wanted);
void wait_for_request(layer& now, task_ref posted, const char* function);

/// For a handle whose interface manages devices. The payload's size is stored in `bytes` and added to
/// `counter`, where they are set.
[[nodiscard]] std::unique_ptr<packed_image> make_packer(const mpi_call& call, starpu_data_handle_t handle,
                                                        std::size_t* bytes,
                                                        std::atomic<std::size_t>* counter);
/// For a vector or a matrix whose lengths have changed, of which only the remaining elements travel.
/// `bytes` and `counter`, where they are set, are given the registered size, and packing corrects them.
[[nodiscard]] std::unique_ptr<packed_image> make_resized_packer(const handle_state& handle,
                                                                std::size_t* bytes,
                                                                std::atomic<std::size_t>* counter);

/// Calls a function once the transfers that have taken its callback have ended, and it is itself destroyed.
class countdown {
 public:
  explicit countdown(c_callback last) : count_(new count{last}) {}
  ~countdown() { arrive(count_); }
  countdown(const countdown&) = delete;
  countdown& operator=(const countdown&) = delete;

  [[nodiscard]] c_callback one_more() {
    ++count_->left;
    return {arrive, count_};
  }

 private:
  struct count {
    c_callback last;
    std::atomic<std::size_t> left{1};
  };
  static void arrive(void* shared);

  count* count_;
};

}  // namespace sidus::detail::capi
