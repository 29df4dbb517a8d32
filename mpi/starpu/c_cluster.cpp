#include "c_cluster.hpp"

#include "cluster/mpi_cluster.hpp"
#include "independent_cluster.hpp"

namespace sidus::detail::capi {

c_cluster::c_cluster(const std::shared_ptr<engine>& runtime, MPI_Comm ranks, bool is_collective, bool evicts)
    : copies_(receives_, evicts) {
  port_client& client = *this;
  if (is_collective) {
    endpoint_ = std::make_shared<mpi_cluster>(runtime, ranks, transport_limits{}, false, &client);
  } else {
    endpoint_ = std::make_shared<independent_cluster>(runtime, ranks, client);
  }
}

void c_cluster::attach(message_port& port) {
  receives_.attach(port);
  copies_.attach(port);
}

bool c_cluster::after_poll() {
  const bool has_moved = receives_.after_poll();
  return copies_.after_poll() || has_moved;
}

void c_cluster::report_stall(stall_report& report) {
  receives_.report_stall(report);
  copies_.report_stall(report);
}

std::vector<int> c_cluster::awaited_peers() {
  std::vector<int> peers;
  receives_.add_awaited_peers(peers);
  copies_.add_awaited_peers(peers);
  return peers;
}

}  // namespace sidus::detail::capi
