#pragma once

#include <memory>
#include <vector>

#include "cluster/mpi_endpoint.hpp"
#include "copy_checker.hpp"
#include "receive_queue.hpp"

namespace sidus::detail::capi {

/// A cluster that carries a C program's messages, with what StarPU's rules add to its transport.
class c_cluster final : private port_client {
 public:
  /// With `is_collective`, its ranks start and close together. `evicts` says whether this one may evict
  /// copies.
  c_cluster(const std::shared_ptr<engine>& runtime, MPI_Comm ranks, bool is_collective, bool evicts);

  [[nodiscard]] mpi_endpoint& endpoint() const { return *endpoint_; }
  [[nodiscard]] message_port& messages() const { return endpoint_->messages(); }
  [[nodiscard]] receive_queue& receives() { return receives_; }
  [[nodiscard]] copy_checker& copies() { return copies_; }

 private:
  void attach(message_port& port) override;
  void hear(int peer, const peer_notice& notice) override { copies_.hear(peer, notice); }
  bool after_poll() override;
  void report_stall(stall_report& report) override;
  std::vector<int> awaited_peers() override;

  receive_queue receives_;
  copy_checker copies_;
  std::shared_ptr<mpi_endpoint> endpoint_;
};

}  // namespace sidus::detail::capi
