#pragma once

#include <exception>
#include <new>
#include <type_traits>
#include <utility>

#include <sidus/detail/submission.hpp>

#include "graph/failure.hpp"
#include "graph/node.hpp"

namespace sidus::detail {

/// The type of a node that is not a task but is ordered like one: a host access, a send, a receive, the end
/// of a handle. Its closure is an object with
///
///     bool start(engine&, node&, const failure_ptr& failed_input);
///
/// which is called, on any thread, when the node's turn has come and what it reads is on the host. It returns
/// true if the operation is over; otherwise somebody later calls `engine::complete`. The object may also have
/// `void ended(const std::exception_ptr&)`, which is its callback.
struct operation_type : task_type {
  bool (*start)(engine& runtime, node& self, const failure_ptr& failed_input) = nullptr;
};

template <class Operation>
[[nodiscard]] Operation& operation_of(node& self) {
  return *static_cast<Operation*>(self.closure());
}

template <class Operation>
constexpr operation_type describe_operation() {
  operation_type type;
  type.start = [](engine& runtime, node& self, const failure_ptr& failed_input) {
    return operation_of<Operation>(self).start(runtime, self, failed_input);
  };
  type.move = [](void* to, void* from) { ::new (to) Operation(std::move(*static_cast<Operation*>(from))); };
  if constexpr (!std::is_trivially_destructible_v<Operation>) {
    type.destroy = [](void* closure) noexcept { static_cast<Operation*>(closure)->~Operation(); };
  }
  if constexpr (requires { &Operation::ended; }) {
    type.callback = [](void* closure, const std::exception_ptr& thrown) {
      static_cast<Operation*>(closure)->ended(thrown);
    };
  }
  type.closure_bytes = sizeof(Operation);
  type.closure_alignment = alignof(Operation);
  return type;
}

template <class Operation>
inline constexpr operation_type type_of_operation = describe_operation<Operation>();

}  // namespace sidus::detail
