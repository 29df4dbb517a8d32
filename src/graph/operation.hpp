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

/// Lets a layer above the engine act at the stages of a `gated` node. The node's holder calls it, on any
/// thread, and it must not wait.
class node_gate {
 public:
  /// The node is ready. Returning false takes it, until `executor::readmit` asks again.
  [[nodiscard]] virtual bool admit(node& /*ready*/) const { return true; }
  /// Asked in place of that: whether the node may be issued behind its predecessors on this device. `admit`
  /// follows if it is not issued after all.
  [[nodiscard]] virtual bool admit_ahead(node& /*blocked*/, memory_id /*device*/) const { return false; }
  /// Whether successors may be issued behind the node, which is in a stream.
  [[nodiscard]] virtual bool may_be_followed(node& /*issued*/) const { return false; }
  /// The node's work is over. Returning false takes it, until `executor::complete` asks again.
  [[nodiscard]] virtual bool may_finish(node& /*executed*/) const { return true; }

  /// Whether `admit_ahead` ever agrees.
  const bool allows_run_ahead;

 protected:
  constexpr explicit node_gate(bool runs_ahead = false) : allows_run_ahead(runs_ahead) {}
  ~node_gate() = default;
};

/// The type of every node but a C++ program's task.
///
/// A node without a body is an *operation*, and `type_of_operation` makes its type from its closure:
///
///     struct example {
///       static constexpr node_kind kind_of_node = node_kind::event;  // Optional; `operation` by default.
///       bool start(node& self, const failure_ptr& failed_input);
///       void ended(const std::exception_ptr& failure);                // Optional; its callback.
///       bool streams();  std::string describe();                      // Optional; see below.
///     };
///
/// An internal task that no worker can run is an operation too, and its CPU body runs in place of `start`.
struct operation_type : task_type {
  /// Called, on any thread, when the node's turn has come and what it reads is on the host. Returns true if
  /// the operation is over; otherwise somebody later calls `executor::complete`.
  bool (*start)(node& self, const failure_ptr& failed_input) = nullptr;
  /// If it returns true, the operation starts without its value being on the host, and sees to that itself.
  bool (*streams)(node& self) = nullptr;
  /// For a task: returns true if it has changed itself so as not to need the failed input.
  bool (*does_without)(node& self, const failure& input) = nullptr;
  /// What a stall report calls a node that has not started, in place of its name and handles. Any thread may
  /// call it.
  std::string (*describe)(node& self) = nullptr;
  /// Set if any of its nodes may be gated.
  const node_gate* gate = nullptr;
};

/// For a node of an internal type.
[[nodiscard]] inline const operation_type& operation_type_of(const node& internal) {
  return static_cast<const operation_type&>(*internal.type);
}

template <class Operation>
[[nodiscard]] Operation& operation_of(node& self) {
  return *static_cast<Operation*>(self.closure());
}

/// The type of an internal task with this closure, but without bodies.
template <class Closure>
constexpr operation_type describe_closure() {
  operation_type type;
  type.origin = node_origin::runtime;
  type.move = [](void* to, void* from) { ::new (to) Closure(std::move(*static_cast<Closure*>(from))); };
  if constexpr (!std::is_trivially_destructible_v<Closure>) {
    type.destroy = [](void* closure) noexcept { static_cast<Closure*>(closure)->~Closure(); };
  }
  type.closure_bytes = sizeof(Closure);
  type.closure_alignment = alignof(Closure);
  return type;
}

/// Gives the type one body for every kind of device.
constexpr void set_device_bodies(task_type& type, body_function body) {
  for (std::size_t kind = 1; kind != processor_kinds; ++kind) type.bodies[kind] = body;
}

/// A bit for each kind of processor that the type has a body for.
[[nodiscard]] inline std::uint8_t bodies_of(const task_type& type) {
  std::uint8_t kinds = 0;
  for (std::size_t kind = 0; kind != processor_kinds; ++kind) {
    if (type.has_body(kind)) kinds |= bit(static_cast<processor>(kind));
  }
  return kinds;
}

template <class Operation>
constexpr operation_type describe_operation() {
  operation_type type = describe_closure<Operation>();
  type.kind = node_kind::operation;
  if constexpr (requires { Operation::kind_of_node; }) type.kind = Operation::kind_of_node;
  type.start = [](node& self, const failure_ptr& failed_input) {
    return operation_of<Operation>(self).start(self, failed_input);
  };
  if constexpr (requires { &Operation::streams; }) {
    type.streams = [](node& self) { return operation_of<Operation>(self).streams(); };
  }
  if constexpr (requires { &Operation::describe; }) {
    type.describe = [](node& self) { return operation_of<Operation>(self).describe(); };
  }
  if constexpr (requires { &Operation::ended; }) {
    type.callback = [](void* closure, const std::exception_ptr& thrown) {
      static_cast<Operation*>(closure)->ended(thrown);
    };
  }
  return type;
}

template <class Operation>
inline constexpr operation_type type_of_operation = describe_operation<Operation>();

/// Does nothing but order other nodes.
struct fence_operation {
  static constexpr node_kind kind_of_node = node_kind::event;
  static bool start(node& /*self*/, const failure_ptr& /*failed_input*/) { return true; }
};

/// A node that is in the graph, but that cannot start before `executor::launch`.
struct linked_node {
  node& self;
  std::uint64_t hold;
};

}  // namespace sidus::detail
