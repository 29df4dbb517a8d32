#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <source_location>
#include <span>
#include <string>
#include <thread>

#include <sidus/mpi/cluster.hpp>

#include "net/mpi_lifetime.hpp"
#include "runtime/engine.hpp"
#include "transport/transport.hpp"

namespace sidus::detail {

/// One rank's connection to the others. It owns the transport, puts sends and receives in the graph, and
/// waits for them as MPI's thread level allows. It knows nothing of owners or copies. Thread-safe once it is
/// open.
class SIDUS_INTERNAL message_port {
 public:
  message_port(engine& runtime, thread_support threading);

  /// Comes once, before any use.
  void open(int ranks, std::unique_ptr<network> line, const transport_options& options);
  /// Makes later calls throw. Nothing is open.
  void mark_closed() { closed_ = true; }
  /// Ends the transport, which nobody polls any more. Each message that was never received is a failure,
  /// unless its text is among those `reported` already.
  void shut(const std::set<std::string>& reported);

  task transfer_by_tag(std::span<const use> what, int peer, std::int64_t tag, transfer_callback done,
                       std::source_location where, mpi::send_options how = {});
  /// Puts a transfer in the graph and hands it to the transport. The caller launches it.
  template <class Transfer>
  [[nodiscard]] linked_node link(Transfer operation, std::source_location where,
                                 std::span<const task> after = {}) {
    const use what{operation.target, operation.sending ? mode::read : mode::write};
    const label name(operation.sending ? "send" : "receive", where);
    const linked_node linked =
        runtime_.submissions().link_operation(std::move(operation), name, {&what, 1}, after);
    transport_->submit(operation_of<Transfer>(linked.self));
    return linked;
  }

  void wait_for(task_ref transfer, std::source_location where);
  [[nodiscard]] bool test(task_ref transfer);
  /// Below MPI_THREAD_MULTIPLE, returns once the application may call MPI, unless it has other transfers
  /// open.
  void leave_mpi();
  /// Comes after a submission. At the lowest thread level, no other thread would move its messages.
  void poll_if_funneled();

  void require_open(std::source_location where) const;
  /// Throws if this thread cannot wait for messages.
  void require_may_wait_for_messages(std::source_location where) const;
  void require_rank(int rank, std::string_view role, std::source_location where) const;

  [[nodiscard]] bool is_closed() const { return closed_; }
  [[nodiscard]] bool has_rank(int rank) const { return rank >= 0 && rank < size_; }
  [[nodiscard]] bool may_call_mpi() const {
    return threading_ != thread_support::funneled || std::this_thread::get_id() == creator_;
  }
  [[nodiscard]] bool has_carrier() const { return transport_ != nullptr; }
  [[nodiscard]] transport& carrier() const { return *transport_; }
  [[nodiscard]] engine& runtime() const { return runtime_; }
  [[nodiscard]] thread_support threading() const { return threading_; }
  /// Tells the process's clusters apart, and is never 0.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

 private:
  [[nodiscard]] bool has_left_mpi() const;

  engine& runtime_;
  const thread_support threading_;
  const std::thread::id creator_ = std::this_thread::get_id();
  const std::uint64_t serial_;
  int rank_ = 0;
  int size_ = 1;
  std::unique_ptr<transport> transport_;
  std::atomic<bool> closed_{false};
};

/// A layer above the cluster that has a protocol of its own on the transport's notices.
class port_client {
 public:
  /// Comes once, before the others.
  virtual void attach(message_port& port) = 0;
  /// The poller calls this under `mpi_lock`.
  virtual void hear(int peer, const peer_notice& notice) = 0;
  /// The poller calls this without that lock. Returns whether anything has moved.
  virtual bool after_poll() = 0;
  virtual void report_stall(stall_report& report) = 0;
  /// The peers whose word it waits for.
  [[nodiscard]] virtual std::vector<int> awaited_peers() = 0;

 protected:
  ~port_client() = default;
};

}  // namespace sidus::detail
