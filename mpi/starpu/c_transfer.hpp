#pragma once

// The closure of a C program's send or receive in the graph.

#include <atomic>
#include <cstddef>

#include "receive_queue.hpp"
#include "starpu/data/handle.hpp"

namespace sidus::detail::capi {

struct checked_copy;
/// A new value is about to take the copy's place (copy_checker.hpp).
void end_arrived_copy(checked_copy& replaced);

struct c_callback {
  void (*function)(void*) = nullptr;
  void* argument = nullptr;
};

/// What a request learns of its transfer.
struct envelope {
  /// In the cluster.
  int peer = 0;
  std::size_t bytes = 0;
};

struct c_transfer : transfer {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): each closure has its own node type.
  bool start(node& started, const failure_ptr& input_failure) {
    if (replaces != nullptr) end_arrived_copy(*replaces);
    if (queue != nullptr && queue->delays_start(place, started)) return false;
    return transfer::start(started, input_failure);
  }
  void ended(const std::exception_ptr& abandoned) const {
    if (outcome != nullptr) *outcome = {route.peer, received_bytes};
    if (claimed != nullptr) drop_claim(*claimed);
    if (!abandoned && done.function != nullptr) done.function(done.argument);
  }

  c_callback done;
  /// The handle of a transfer that its end does not otherwise wait for.
  handle_state* claimed = nullptr;
  /// For a receive.
  envelope* outcome = nullptr;
  checked_copy* replaces = nullptr;
  /// For a send of an array: where its registered size is reported, to be corrected if it has been resized.
  std::size_t* sent_bytes = nullptr;
  std::atomic<std::size_t>* counter = nullptr;
  /// Set on a receive that has been given to the queue.
  receive_queue* queue = nullptr;
  receive_queue::place place{};
};

/// Asked when a transfer's turn comes, and so after the kernels that may have changed the handle's lengths.
bool streams_with_current_lengths(node& self);

/// A callback makes a worker give up the successor that it would have run itself, so most have none.
template <class Transfer>
constexpr operation_type describe_c_transfer(bool calls_back) {
  operation_type type = describe_operation<Transfer>();
  type.origin = node_origin::c_program;
  type.streams = streams_with_current_lengths;
  if (!calls_back) type.callback = nullptr;
  return type;
}

}  // namespace sidus::detail::capi
