#include "independent_cluster.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"

namespace sidus::detail::capi {
namespace {

constexpr unsigned polls_between_chores = 64;

}  // namespace

independent_cluster::independent_cluster(const std::shared_ptr<engine>& runtime, MPI_Comm ranks,
                                         port_client& client)
    : mpi_endpoint(runtime, ranks, &client) {
  const bool wants_cuda = runtime_->configured().cuda_aware_mpi.value_or(false);
  const bool lacks_cuda = wants_cuda && is_known_not_to_take_cuda();
  static std::atomic<bool> has_warned{false};
  if (watch_.rank == 0 && !has_warned.exchange(true)) {
    if (confinement_remedy() != nullptr) warn_of_confinement();
    if (lacks_cuda) warn_of_lacking_cuda();
  }
  // Ranks name each other only by their numbers, and their processors are never asked for.
  std::vector<roster::member> members;
  for (std::size_t rank = 0; rank != watch_.world_ranks.size(); ++rank) members.push_back({rank, 0});
  // A peer's send then ends whatever this rank's program is doing.
  const bool listens = port_.threading() == thread_support::multiple && members.size() > 1;

  auto held = enter_mpi();
  auto line = std::make_unique<shared_wire>(ranks, *this);
  held.unlock();
  line_ = line.get();
  // A rank keeps back what comes from a later session, unless it awaits that peer, and nobody awaits a relay.
  const auto readers = static_cast<std::size_t>(runtime_->configured().tree_readers.value_or(4));
  const bool has_trees = listens && line_->is_first_session() && readers < members.size();
  open(std::make_shared<roster>(0, std::move(members)), std::move(line),
       {.rank = watch_.rank,
        .background = port_.threading() != thread_support::funneled,
        .listens = listens,
        .tree_readers = has_trees ? readers : 0,
        .takes_devices = wants_cuda && !lacks_cuda,
        .limits = {},
        .takes_turns = port_.threading() == thread_support::serialized,
        .relays = has_trees,
        .knows_budgets = false});
  held.lock();
  watch_.carrier = &port_.carrier();
  held.unlock();
  close_before_finalize(*this, *runtime_);
}

void independent_cluster::follow_awaited_peers() {
  std::unique_lock held(mpi_lock());
  if (!line_->has_kept_batches()) return;
  held.unlock();
  const std::vector<int> awaited_above = client_->awaited_peers();
  held.lock();
  for (const int peer : awaited_above) line_->follow(peer);
  for (const int peer : port_.carrier().outlook().awaited) line_->follow(peer);
}

bool independent_cluster::poll() noexcept {
  if (++polls_ % polls_between_chores != 0) [[likely]]
    return mpi_endpoint::poll();
  if (port_.carrier().active()) follow_awaited_peers();
  if (!port_.carrier().has_open_work() && runtime_->polled().has_open_work_beside(*this)) {
    // The peer that the other cluster waits for may first need this one to take a message.
    const transport::activity listening(port_.carrier());
    (void)mpi_endpoint::poll();
  }
  return mpi_endpoint::poll();
}

void independent_cluster::wait(std::source_location where) {
  port_.require_may_wait_for_messages(where);
  runtime_->waits().for_all();
  port_.leave_mpi();
}

void independent_cluster::close() noexcept {
  if (!may_close()) return;
  const watched_wait watched(runtime_->stalls(), "starpu_mpi_shutdown");
  runtime_->waits().for_all();
  {
    // Messages that have come unasked are taken whole, so that their sends end and they can be named.
    const transport::activity listening(port_.carrier());
    // The ranks below this one in a tree take their values whatever their programs are doing.
    runtime_->waits().until(
        [&] {
          const std::lock_guard held(mpi_lock());
          return !port_.carrier().is_relaying();
        },
        wait_style::polling);
    std::unique_lock held(mpi_lock());
    port_.carrier().wind_down();
    port_.carrier().give_up_waiting(false);
    held.unlock();
    runtime_->waits().until(
        [&] {
          const std::lock_guard looking(mpi_lock());
          return !port_.carrier().outlook().moves_by_itself;
        },
        wait_style::polling);
  }
  runtime_->waits().until([&] { return !port_.carrier().active(); }, wait_style::polling);
  finish_closing();
}

}  // namespace sidus::detail::capi
