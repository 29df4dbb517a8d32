#pragma once

#include <string>
#include <vector>

#include "net/mpi_lifetime.hpp"
#include "runtime/host_sharing.hpp"

namespace sidus::detail {

/// Finds who shares this rank's host, and hands out the stored models. All `size` ranks of `ranks` call it.
/// `collective` is given a function that starts a non-blocking collective, and returns when that is over.
template <class Collective>
void meet_on_hosts(engine& runtime, MPI_Comm ranks, int rank, int size, Collective collective) {
  const rank_card mine = describe_rank(runtime);
  std::vector<rank_card> cards(static_cast<std::size_t>(size));
  collective([&](MPI_Request* request) {
    MPI_Iallgather(&mine, sizeof mine, MPI_BYTE, cards.data(), sizeof mine, MPI_BYTE, ranks, request);
  });
  share_host(runtime, cards, rank);
  if (!shares_models(cards)) return;

  std::string text = rank == 0 ? models_for_cluster(runtime) : std::string();
  auto bytes = static_cast<int>(text.size());
  collective([&](MPI_Request* request) { MPI_Ibcast(&bytes, 1, MPI_INT, 0, ranks, request); });
  text.resize(static_cast<std::size_t>(bytes));
  collective([&](MPI_Request* request) { MPI_Ibcast(text.data(), bytes, MPI_CHAR, 0, ranks, request); });
  receive_models(runtime, text);
}

}  // namespace sidus::detail
