#pragma once

#include <memory>

#include "cluster/mpi_endpoint.hpp"
#include "shared_wire.hpp"

namespace sidus::detail::capi {

/// A cluster whose ranks start and close without waiting for each other, as those of a StarPU program do.
class independent_cluster final : public mpi_endpoint {
 public:
  independent_cluster(const std::shared_ptr<engine>& runtime, MPI_Comm ranks, port_client& client);

  // Both wait for this rank's work alone.
  void close() noexcept override;
  void wait(std::source_location where) override;

 private:
  /// Takes the batches that those peers have sent in a later session.
  void follow_awaited_peers();
  bool poll() noexcept override;
  void wait_while_unwinding(const std::function<bool()>& /*over*/) noexcept override {}

  /// The transport's.
  shared_wire* line_ = nullptr;
  unsigned polls_ = 0;
};

}  // namespace sidus::detail::capi
