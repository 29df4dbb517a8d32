#pragma once

#include <exception>
#include <new>
#include <string>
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
/// `void ended(const std::exception_ptr&)`, which is its callback, and `static constexpr bool only_orders`,
/// which leaves its handles' values alone, or `is_hint`.
///
/// The engine's own tasks have this type too. Where there is no worker for them, they are operations, and
/// their CPU body runs in place of `start`.
struct operation_type : task_type {
  bool only_orders = false;
  /// It ends or discards the value that it writes, and so needs no buffer.
  bool drops_value = false;
  /// If it returns true, the operation starts without its value being on the host, and sees to that itself.
  bool (*streams)(node& self) = nullptr;
  /// For one of the engine's tasks: returns true if it has changed itself so as not to need the failed input.
  bool (*does_without)(node& self, const failure& input) = nullptr;
  /// If set, it comes first: it changes the node's type, blocks it again, and returns the hold.
  std::uint64_t (*unfold)(engine& runtime, node& self) = nullptr;
  bool (*start)(engine& runtime, node& self, const failure_ptr& failed_input) = nullptr;
  /// For a `gated` type, when the node is ready and when its work is over. Returning false takes the node,
  /// until `engine::readmit` or `engine::complete`. Either may be called again after that.
  bool (*admit)(node& self) = nullptr;
  bool (*may_finish)(node& self) = nullptr;
  /// A `gated` type that has the first of these may run ahead. That is asked, in place of `admit`, whether
  /// the node may be issued behind its predecessors on that device. `admit` follows if it is not issued after
  /// all.
  bool (*admit_ahead)(node& self, memory_id device) = nullptr;
  /// Whether successors may be issued behind a `gated` node that is in a stream. Null means no.
  bool (*may_be_followed)(node& self) = nullptr;
  /// What a stall report calls a node that has not started, in place of its name and handles. Any thread may
  /// call it.
  std::string (*describe)(node& self) = nullptr;
};

/// Whether the type's hooks keep its nodes from running ahead.
[[nodiscard]] inline bool forbids_run_ahead(const task_type& type) {
  return type.gated && static_cast<const operation_type&>(type).admit_ahead == nullptr;
}

template <class Operation>
[[nodiscard]] Operation& operation_of(node& self) {
  return *static_cast<Operation*>(self.closure());
}

/// The type of one of the engine's own closures, without its functions.
template <class Closure>
constexpr operation_type describe_closure() {
  operation_type type;
  type.internal = true;
  type.move = [](void* to, void* from) { ::new (to) Closure(std::move(*static_cast<Closure*>(from))); };
  if constexpr (!std::is_trivially_destructible_v<Closure>) {
    type.destroy = [](void* closure) noexcept { static_cast<Closure*>(closure)->~Closure(); };
  }
  type.closure_bytes = sizeof(Closure);
  type.closure_alignment = alignof(Closure);
  return type;
}

template <class Operation>
constexpr operation_type describe_operation() {
  operation_type type = describe_closure<Operation>();
  type.start = [](engine& runtime, node& self, const failure_ptr& failed_input) {
    return operation_of<Operation>(self).start(runtime, self, failed_input);
  };
  type.only_orders = requires { Operation::only_orders; };
  type.drops_value = requires { Operation::drops_value; };
  if constexpr (requires { &Operation::streams; }) {
    type.streams = [](node& self) { return operation_of<Operation>(self).streams(); };
  }
  if constexpr (requires { &Operation::describe; }) {
    type.describe = [](node& self) { return operation_of<Operation>(self).describe(); };
  }
  type.hint = requires { Operation::is_hint; };
  type.transfer = requires { Operation::is_transfer; };
  if constexpr (requires { &Operation::ended; }) {
    type.callback = [](void* closure, const std::exception_ptr& thrown) {
      static_cast<Operation*>(closure)->ended(thrown);
    };
  }
  return type;
}

template <class Operation>
inline constexpr operation_type type_of_operation = describe_operation<Operation>();

/// A node that is in the graph, but that cannot start before `engine::launch`.
struct linked_node {
  node& self;
  std::uint64_t hold;
};

}  // namespace sidus::detail
