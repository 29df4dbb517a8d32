// The compiled half of the public classes.

#include <fmt/core.h>

#include <sidus/mpi.hpp>

#include "base/diagnostics.hpp"
#include "cluster/cluster_recording.hpp"
#include "cluster/mpi_cluster.hpp"
#include "cluster/tiling.hpp"
#include "replay/recording_registry.hpp"

namespace sidus::detail {
namespace {

void require_tiles(const tiling* tiles, std::source_location where) {
  if (tiles == nullptr) misuse(where, "the tiled matrix is empty or moved-from");
}

tiling& own_tiles(tiling* tiles, const cluster_state& user, std::source_location where) {
  require_tiles(tiles, where);
  tiles->require_cluster(user, where);
  return *tiles;
}

}  // namespace

void messenger::refuse_wait_in_task(std::source_location where) const {
  state_->messages().require_may_wait_for_messages(where);
}

task messenger::transfer(std::span<const use> what, int peer, std::int64_t tag, transfer_callback done,
                         std::source_location where, mpi::send_options how) {
  return state_->messages().transfer_by_tag(what, peer, tag, std::move(done), where, how);
}

int owner_of(const data* target) noexcept {
  const std::lock_guard held(submission_lock());
  return target != nullptr ? membership_of(*target).rules.owner : -1;
}

void tiling_releaser::operator()(tiling* tiles) const noexcept { delete tiles; }

data* tile_of(tiling* tiles, std::size_t row, std::size_t column, std::source_location where) {
  require_tiles(tiles, where);
  return tiles->tile(row, column, where);
}

int tile_owner(const tiling* tiles, std::size_t row, std::size_t column, std::source_location where) {
  require_tiles(tiles, where);
  return tiles->owner(row, column, where);
}

std::size_t tile_count(const tiling* tiles, std::size_t dimension) noexcept {
  return tiles != nullptr ? tiles->count(dimension) : 0;
}

}  // namespace sidus::detail

namespace sidus::mpi {

bool request::test() const {
  detail::require_not_recorded(transfer_, label("test()", {}));
  const auto owner = owner_.lock();
  return !owner || owner->messages().test(detail::ref_of(transfer_));
}

void request::wait(std::source_location where) const {
  detail::require_not_recorded(transfer_, label("wait()", where));
  if (const auto owner = owner_.lock()) {
    owner->messages().wait_for(detail::ref_of(transfer_), where);
  } else {
    transfer_.wait(where);
  }
}

cluster::cluster(runtime& local, MPI_Comm ranks)
    : messenger(
          std::make_shared<detail::mpi_cluster>(detail::door::inside(local)->shared_from_this(), ranks)) {}

cluster::~cluster() { state_->close(); }

int cluster::rank() const noexcept { return state_->messages().rank(); }

int cluster::size() const noexcept { return state_->messages().size(); }

void cluster::wait(std::source_location where) {
  try {
    state_->wait(where);
  } catch (const task_error&) {
    (void)state_->runtime().updates().all(where);  // The values that have not failed.
    throw;
  }
  const detail::failure_ptr why = state_->runtime().updates().all(where);
  if (why && !why->reported) throw why->report();
}

void cluster::wait(no_write_back_t /*tag*/, std::source_location where) { state_->wait(where); }

task cluster::when_complete(const label& name, MPI_Request started, MPI_Status* status) {
  state_->messages().require_open(name.where);
  return state_->requests().add(name, started, status);
}

void cluster::adopt_erased(detail::data* target, std::optional<int> owner, std::optional<std::int64_t> name,
                           std::source_location where) {
  state_->messages().require_open(where);
  state_->runtime().factory().check(target, label("distribute", where));
  if (owner && !state_->messages().has_rank(*owner)) {
    state_->messages().require_rank(
        *owner,
        fmt::format("the owner of \"{}\"{}", target->name, name ? fmt::format(" with tag {}", *name) : ""),
        where);
  }
  if (name) return state_->handles().give_tag(*target, *name, owner.value_or(every_rank), where);
  if (state_->checks().is_on())
    state_->checks().log_creation(label(target->name, where),
                                  owner ? fmt::format("owned by rank {}", *owner) : "replicated");
  state_->handles().give_owner(*target, state_->handles().reserve_ids(1), owner.value_or(every_rank));
}

detail::tiling_pointer cluster::create_tiling(const label& name, std::size_t element_bytes,
                                              const std::array<std::size_t, 2>& size,
                                              const std::array<std::size_t, 2>& tile,
                                              detail::tile_grid grid) {
  return detail::tiling_pointer(new detail::tiling(state_, name, element_bytes, size, tile, grid));
}

void cluster::visit_tiles(detail::tiling* tiles, reach near,
                          const std::function<void(std::size_t, std::size_t)>& visit,
                          std::source_location where) {
  detail::own_tiles(tiles, *state_, where).for_each_near(near, visit, where);
}

void cluster::redistribute_erased(detail::tiling* tiles, detail::tile_grid grid, std::source_location where) {
  detail::own_tiles(tiles, *state_, where).redistribute(grid, where);
}

void cluster::exchange_tiles(detail::tiling* tiles, detail::data* whole, int root, bool scatters,
                             std::source_location where) {
  detail::own_tiles(tiles, *state_, where).exchange_with_root(whole, root, scatters, where);
}

void cluster::exchange_erased(std::span<const detail::use> spread, std::span<const detail::use> local,
                              int root, std::source_location where) {
  const label user(!spread.empty() && spread.front().how == detail::mode::write ? "scatter" : "gather",
                   where);
  detail::require_not_recording(state_->messages(), user);
  state_->messages().require_rank(root, "the root", where);
  state_->validator().check_movable(spread, user);
  const std::string problem = state_->handles().failure_of_root([&] {
    if (rank() != root) return;
    state_->runtime().factory().check(local, user);
    detail::check_copy(spread, local, where);
    for (const detail::use& each : local) state_->runtime().plans().check({&each, 1}, user);
  });
  for (std::size_t index = 0; index != spread.size(); ++index) {
    state_->handles().exchange_with_root(spread[index],
                                         rank() == root && problem.empty() ? local[index].target : nullptr,
                                         root, user, problem);
  }
}

void cluster::open_erased(detail::use total, std::source_location where) {
  state_->tasks().open_reduction(total, where);
}

void cluster::migrate_erased(std::span<const detail::use> targets, int owner, std::source_location where) {
  state_->handles().migrate(targets, owner, where);
}

void cluster::flush_erased(std::span<const detail::use> targets, std::source_location where) {
  state_->handles().flush(targets, where);
}

void cluster::flush(std::source_location where) { state_->handles().flush_all(where); }

task cluster::submit_erased(const detail::submission& wanted) { return state_->tasks().submit(wanted); }

task cluster::spawn_erased(const detail::submission& wanted, const detail::registration& value,
                           detail::data_pointer& result) {
  detail::require_not_recording(state_->messages(), label("spawn()", wanted.name.where));
  detail::submission changed = wanted;
  changed.uses = wanted.uses.subspan(1);
  const int executor = state_->tasks().choose_executor(changed);
  result = state_->runtime().handles().create(value);
  adopt_erased(result.get(), executor != every_rank ? std::optional(executor) : std::nullopt, std::nullopt,
               wanted.name.where);
  std::vector<detail::use> uses(wanted.uses.begin(), wanted.uses.end());
  uses.front().target = result.get();
  changed.uses = uses;
  const detail::rank_choice chosen{detail::rank_choice::rule::named, executor};
  if (executor != every_rank) changed.executor = &chosen;
  return submit_erased(changed);
}

detail::access_guard cluster::acquire_erased(std::span<detail::use> wanted, const detail::rank_choice* place,
                                             std::source_location where) {
  state_->messages().require_may_wait_for_messages(where);
  std::vector<detail::use> room;
  (void)state_->families().resolve(wanted, label("acquire", where), room);
  std::ranges::copy(room, wanted.begin());
  return place != nullptr ? state_->accesses().acquire(wanted, *place, where)
                          : state_->tasks().acquire(wanted, where);
}

detail::partition_parts cluster::partition_erased(detail::data* parent, std::span<const detail::cut> cuts,
                                                  std::source_location where) {
  return state_->handles().partition(parent, cuts, where);
}

void cluster::copy_erased(std::span<const detail::use> to, std::span<const detail::use> from,
                          std::source_location where) {
  state_->validator().check_distributed(to, label("copy", where));
  state_->validator().check_distributed(from, label("copy", where));
  detail::check_copy(to, from, where);
  for (std::size_t index = 0; index != to.size(); ++index)
    state_->validator().check_distributed(std::array{to[index], from[index]}, label("copy", where));
  for (std::size_t index = 0; index != to.size(); ++index) {
    detail::copy_through([this](const detail::submission& copy) { return submit_erased(copy); },
                         *to[index].target, *from[index].target, where);
  }
}

void cluster::discard_erased(std::span<const detail::use> targets, std::source_location where) {
  state_->handles().discard(targets, where);
}

void cluster::prefetch_erased(std::span<const detail::use> targets, std::optional<int> to,
                              std::source_location where) {
  state_->handles().prefetch(targets, to, where);
}

void cluster::wont_use_erased(std::span<const detail::use> targets, std::source_location where) {
  state_->handles().wont_use(targets, where);
}

void cluster::check_owned(const detail::data* target, std::source_location where) const {
  detail::require_not_recording(state_->messages(), label("release()", where));
  state_->runtime().factory().check(target, label("release", where));
}

task cluster::release_erased(detail::data& target) {
  state_->runtime().recordings().note_end(target);
  return state_->runtime().handles().release_later(target);
}

}  // namespace sidus::mpi
