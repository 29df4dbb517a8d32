#pragma once

#include <memory>
#include <vector>

#include <sidus/detail/batch_call.hpp>

#include "device/device_arrays.hpp"
#include "graph/node.hpp"

namespace sidus::detail {

class batch_queue;

/// Like tasks that go into a stream together, and end together. Every task that has a batch body is issued
/// as one of these, if only by itself. The objects are reused.
struct task_batch {
  /// The first is the *leader*, whose turn it was. The others are its *companions*.
  std::vector<node*> tasks;
  batch_queue* queue = nullptr;
  /// Whether its length is to be measured, whatever the leader's model wants.
  bool is_timed = false;

  /// What the batch body gets. A task that has failed on the way is left out.
  const batch_type* body = nullptr;
  std::vector<void*> closures;
  std::vector<const binding*> bindings;
  /// Whoever wants the arrays to outlast the batch may take them.
  std::unique_ptr<device_arrays> arrays;

  void call(void* body_queue) const {
    body->run(body_queue, {closures, bindings.data(), bindings.size() / closures.size(), arrays.get()});
  }
};

}  // namespace sidus::detail
