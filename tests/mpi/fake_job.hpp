#pragma once

// Any number of ranks in one process, each with a real runtime, joined by a network that delays everything
// and reorders all that MPI may, by seed. One thread submits for all the ranks and polls for them.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <sidus/mpi.hpp>

#include "transport/transport.hpp"

namespace sidus::test {

class fake_job {
 public:
  fake_job(int ranks, unsigned seed, const detail::transport_limits& limits = {},
           std::size_t tree_readers = 4, const std::map<int, std::size_t>& host_budgets = {});
  ~fake_job();
  fake_job(const fake_job&) = delete;
  fake_job& operator=(const fake_job&) = delete;

  [[nodiscard]] int size() const { return static_cast<int>(worlds_.size()); }
  [[nodiscard]] runtime& local(int rank) const { return *runtimes_[static_cast<std::size_t>(rank)]; }
  [[nodiscard]] mpi::cluster& world(int rank) const { return *worlds_[static_cast<std::size_t>(rank)]; }

  /// Polls every rank but one that is absent until the condition holds, or until all have finished their
  /// work.
  void run_until(const std::function<bool()>& condition, int absent_rank = -1);
  void run();
  /// The nodes that a rank has put in its graph.
  [[nodiscard]] std::uint64_t nodes(int rank) const;

  /// A value or an offer of one, as it left a rank.
  struct shipment {
    int from;
    int to;
    int origin;
    std::string handle;
  };
  [[nodiscard]] const std::vector<shipment>& shipments() const;
  /// The chunks that have arrived.
  [[nodiscard]] std::size_t chunks() const;
  /// The records of a kind that have left any rank.
  [[nodiscard]] std::size_t records(detail::record::kind what) const;
  [[nodiscard]] detail::transport& carrier(int rank) const;

 private:
  struct fabric;
  class port;

  std::unique_ptr<fabric> fabric_;
  std::vector<std::unique_ptr<runtime>> runtimes_;
  std::vector<std::unique_ptr<mpi::cluster>> worlds_;
  std::vector<detail::transport*> carriers_;
};

}  // namespace sidus::test
