#pragma once

// How the poller reads and writes handles on the host.
//
// That may reach the program's own functions: a layout's, a datatype's builder, an allocator's or a disk's.
// They may call Sidus, so `mpi_lock` is dropped around them. An array in memory from Sidus reaches none.

#include <cstddef>
#include <span>
#include <string>

#include "transport/messages.hpp"

namespace sidus::detail {

class handle_access {
 public:
  explicit handle_access(engine& runtime) : runtime_(runtime) {}

  /// Whether the poller has dropped `mpi_lock` in the middle of a poll. Whoever has taken the lock meanwhile
  /// must not walk the transport's lists.
  [[nodiscard]] bool is_in_program() const { return is_in_program_; }

  /// Sets the send's `host` or else its `failed_input`, unless it has either.
  void hold(transfer& send);
  /// Asks for a value that is on a device, and updates the send's `on_device` and `failed_input`. Returns how
  /// many of its first bytes are on the host.
  std::size_t follow_home(transfer& send);

  /// Sets the receive's `host`, or says why the message cannot go there.
  [[nodiscard]] std::string prepare(transfer& receive, std::size_t bytes);
  /// Lets go of a receive's `host`, whose bytes are in place unless there was a problem. Returns its failure.
  [[nodiscard]] failure_ptr finish(transfer& receive, std::string problem);

 private:
  template <class Function>
  void call(bool may_reach_program, Function function);

  engine& runtime_;
  bool is_in_program_ = false;
};

}  // namespace sidus::detail
