#pragma once

#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif
#include <mpi.h>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include <sidus/detail/export.hpp>
#include <sidus/mpi/distributed.hpp>
#include <sidus/mpi/messages.hpp>
#include <sidus/runtime.hpp>
#include <sidus/task.hpp>

namespace sidus {
template <std::size_t Rank>
struct box;
namespace detail {
class array_core;
template <class T, std::size_t Rank, mode How, bool Ghosts>
struct array_access;

/// A box of an array, or without corners all of it.
struct array_cells {
  array_core* array;
  mode how;
  std::span<const std::ptrdiff_t> first{};
  std::span<const std::ptrdiff_t> last{};
};
}  // namespace detail
}  // namespace sidus

namespace sidus::mpi {

/// While this lives, no cluster of the process calls MPI, so at `MPI_THREAD_SERIALIZED` the program may, even
/// with transfers open. Tasks go on; messages do not. So a cluster refuses this thread's waits, and it must
/// make no other wait that needs a message.
class [[nodiscard]] SIDUS_API scoped_pause {
 public:
  scoped_pause();
  ~scoped_pause();
  scoped_pause(const scoped_pause&) = delete;
  scoped_pause& operator=(const scoped_pause&) = delete;
};

/// Joins the runtimes of a communicator's ranks. Creating and destroying it are collective.
///
/// `submit` takes distributed handles. Every rank submits the same tasks in the same order, apart from those
/// that docs/mpi.md lets it skip. A task runs on the owner of the data that it writes, and Sidus sends that
/// rank each value that it lacks, once. Its callback runs on that rank alone, and on the others `submit`
/// returns a `task` that counts as done, but that `after` still follows across ranks. A reduction's handle
/// does not count as written: each rank gathers its own tasks' contributions, and they reach the owner by a
/// tree.
class SIDUS_API cluster : public detail::submitter<true, cluster>, public detail::messenger {
 public:
  /// Starts MPI unless the program has, and then finalises it at exit. Works on a duplicate of `ranks`.
  explicit cluster(runtime& local, MPI_Comm ranks = MPI_COMM_WORLD);
  /// Waits for all ranks' work. If another rank turns out to be waiting for this one, says so and returns;
  /// the job then ends when this process does.
  ~cluster();
  cluster(const cluster&) = delete;
  cluster& operator=(const cluster&) = delete;

  [[nodiscard]] int rank() const noexcept;
  [[nodiscard]] int size() const noexcept;

  /// As `submit`, for a task whose CPU body returns a value that can travel. It creates distributed data for
  /// that value, so no rank may skip it.
  template <class... Parts>
  auto spawn(const label& name, Parts&&... parts) {
    using value = detail::returned_by<Parts...>;
    static_assert(!std::is_void_v<value>, "sidus: cluster::spawn takes a CPU body that returns a value");
    const auto write_value = []<class Function>(Function&& function) {
      return [inner = std::forward<Function>(function)](view<value, 0> out, auto&&... given) mutable {
        *out = inner(std::forward<decltype(given)>(given)...);
      };
    };
    detail::data_pointer result;
    const task producer = detail::erase_task<true>(
        [&](const detail::submission& wanted) {
          return spawn_erased(wanted, detail::describe<value, 0>(name, {}), result);
        },
        name, detail::access<value, 0, detail::mode::write, true>{nullptr},
        detail::wrap_cpu_body(std::forward<Parts>(parts), write_value)...);
    return future<value>(detail::door::make<distributed<value, 0>>(std::move(result)), *this, producer);
  }
  using submitter::spawn;

  // Every rank creates the same distributed data in the same order. Doing so sends nothing.

  /// Gives a handle an owner. The value is the owner's; elsewhere the handle only holds copies, and is best
  /// created without memory.
  template <class T, std::size_t Rank>
  [[nodiscard]] distributed<T, Rank> distribute(
      handle<T, Rank>&& data, int owner, std::source_location where = std::source_location::current()) {
    static_assert(!std::is_const_v<T>, "sidus: a distributed handle receives copies, so cannot be const");
    return adopt(data, owner, std::nullopt, where);
  }
  template <class T, std::size_t Rank>
  [[nodiscard]] distributed<T, Rank> distribute(
      handle<T, Rank>&& data, int owner, tag name,
      std::source_location where = std::source_location::current()) {
    static_assert(!std::is_const_v<T>, "sidus: a distributed handle receives copies, so cannot be const");
    return adopt(data, owner, name.value, where);
  }
  /// Each rank keeps a value of its own, which never travels. A task that writes only such data runs on every
  /// rank, as does one that writes nothing and reads only such data.
  template <class T, std::size_t Rank>
  [[nodiscard]] distributed<T, Rank> replicate(handle<T, Rank>&& data,
                                               std::source_location where = std::source_location::current()) {
    return adopt(data, std::nullopt, std::nullopt, where);
  }
  template <class Layout, class... Parts>
  [[nodiscard]] auto distribute(compound<Layout, Parts...>&& data, int owner,
                                std::source_location where = std::source_location::current()) {
    return std::apply(
        [&](Parts&... parts) {
          // Braces, since the parts must get their ids in the same order on every rank.
          return compound{data.layout(), distribute(std::move(parts), owner, where)...};
        },
        detail::door::parts(data));
  }

  /// As `runtime::partition`. The children have the parent's owner, and travel one by one.
  template <class T, std::size_t Rank>
  [[nodiscard]] partitioned<distributed<T, Rank>> partition(
      const distributed_ref<T, Rank>& parent, const split& how,
      std::source_location where = std::source_location::current()) {
    static_assert(Rank != 0, "sidus: a single value cannot be partitioned");
    return detail::door::make<partitioned<distributed<T, Rank>>>(
        partition_erased(detail::door::target(parent), detail::door::parts(how), where));
  }

  /// A matrix of `size` = {rows, columns} in tiles of `tile`. A tile has no value until a task writes it.
  template <class T>
  [[nodiscard]] tiled_matrix<T> matrix(const label& name, const std::array<std::size_t, 2>& size,
                                       const std::array<std::size_t, 2>& tile, block_cyclic grid) {
    return detail::door::make<tiled_matrix<T>>(
        create_tiling(name, detail::element_bytes<T>(), size, tile, {grid.rows, grid.columns, false}));
  }
  template <class T>
  [[nodiscard]] tiled_matrix<T> matrix(const label& name, const std::array<std::size_t, 2>& size,
                                       const std::array<std::size_t, 2>& tile,
                                       std::same_as<blocked> auto grid) {
    return detail::door::make<tiled_matrix<T>>(create_tiling(
        name, detail::element_bytes<T>(), size, tile, detail::tile_grid{grid.rows, grid.columns, true}));
  }

  /// Calls `submit_tile(row, column)` for this rank's tiles and for those within reach of them, in an order
  /// that all ranks share, at a cost that does not depend on the number of ranks. Its tasks may name only
  /// tiles within reach, of matrices that are dealt out like this one, may write only that tile, and may
  /// reduce only what `open_reduction` has opened.
  template <class T>
  void for_each_tile(const tiled_matrix<T>& tiles, reach near,
                     const std::function<void(std::size_t, std::size_t)>& submit_tile,
                     std::source_location where = std::source_location::current()) {
    visit_tiles(detail::door::inside(tiles), near, submit_tile, where);
  }
  /// Makes every rank part of a reduction, so that each may skip the contributions of others. It stays open
  /// until the total's next other use, or the next `acquire` or `wait`.
  template <class T, std::size_t Rank>
  void open_reduction(const distributed_ref<T, Rank>& total, const reduction<T>& how,
                      std::source_location where = std::source_location::current()) {
    open_erased(detail::use{detail::door::target(total), detail::mode::reduce, detail::door::inside(how)},
                where);
  }

  // Moving data. Every rank makes the same calls, which are ordered among tasks and never wait.

  /// Gives a handle, a compound or a range another owner. The children of its partitions move with it, and a
  /// child may also move alone. Replicated data cannot move.
  template <detail::accessible Data>
  void migrate(const Data& data, int owner, std::source_location where = std::source_location::current()) {
    migrate_erased(detail::uses_of<detail::mode::write, true>(data), owner, where);
  }
  template <class T>
  void redistribute(tiled_matrix<T>& tiles, block_cyclic grid,
                    std::source_location where = std::source_location::current()) {
    redistribute_erased(detail::door::inside(tiles), {grid.rows, grid.columns, false}, where);
  }
  template <class T>
  void redistribute(tiled_matrix<T>& tiles, std::same_as<blocked> auto grid,
                    std::source_location where = std::source_location::current()) {
    redistribute_erased(detail::door::inside(tiles), detail::tile_grid{grid.rows, grid.columns, true}, where);
  }

  /// Gives every rank a copy.
  template <detail::accessible Data>
  void broadcast(const Data& data, std::source_location where = std::source_location::current()) {
    prefetch_erased(detail::uses_of<detail::mode::read, true>(data), std::nullopt, where);
  }
  /// Copy between the root's local data, which may be empty on other ranks, and distributed data. That is
  /// either a matrix and its tiles, or as many handles on each side. A mistake that only the root can see is
  /// a failure.
  template <class T, class Element>
    requires std::is_same_v<std::remove_const_t<Element>, T>
  void scatter(const tiled_matrix<T>& to, const handle<Element, 2>& from, int root,
               std::source_location where = std::source_location::current()) {
    exchange_tiles(detail::door::inside(to), detail::door::inside(from), root, true, where);
  }
  template <class T>
  void gather(const handle<T, 2>& to, const tiled_matrix<T>& from, int root,
              std::source_location where = std::source_location::current()) {
    exchange_tiles(detail::door::inside(from), detail::door::inside(to), root, false, where);
  }
  template <detail::accessible To, detail::accessible From>
  void scatter(const To& to, const From& from, int root,
               std::source_location where = std::source_location::current()) {
    static_assert(detail::same_kind<To, From>(),
                  "sidus: a scatter needs the same elements and rank on both sides");
    exchange_erased(detail::uses_of<detail::mode::write, true>(to),
                    detail::uses_of<detail::mode::read, false>(from), root, where);
  }
  template <detail::accessible To, detail::accessible From>
  void gather(const To& to, const From& from, int root,
              std::source_location where = std::source_location::current()) {
    static_assert(detail::same_kind<To, From>(),
                  "sidus: a gather needs the same elements and rank on both sides");
    exchange_erased(detail::uses_of<detail::mode::read, true>(from),
                    detail::uses_of<detail::mode::write, false>(to), root, where);
  }

  /// Frees the copies that ranks hold of others' data, or of all of it. Nothing requires this.
  template <detail::accessible Data>
  void flush(const Data& data, std::source_location where = std::source_location::current()) {
    flush_erased(detail::uses_of<detail::mode::read, true>(data), where);
  }
  void flush(std::source_location where = std::source_location::current());

  // As a runtime's. Every rank makes the same calls, in their place among the tasks.

  template <detail::accessible To, detail::accessible From>
  void copy(const To& to, const From& from, std::source_location where = std::source_location::current()) {
    static_assert(detail::same_kind<To, From>(),
                  "sidus: a copy needs the same elements and rank on both sides");
    copy_erased(detail::uses_of<detail::mode::write, true>(to),
                detail::uses_of<detail::mode::read, true>(from), where);
  }
  template <detail::accessible Data>
  void discard(const Data& data, std::source_location where = std::source_location::current()) {
    discard_erased(detail::uses_of<detail::mode::write, true>(data), where);
  }
  /// Sends the value, which must exist, to a rank now.
  template <detail::accessible Data>
  void prefetch(const Data& data, int to, std::source_location where = std::source_location::current()) {
    prefetch_erased(detail::uses_of<detail::mode::read, true>(data), to, where);
  }
  template <detail::accessible Data>
  void wont_use(const Data& data, std::source_location where = std::source_location::current()) {
    wont_use_erased(detail::uses_of<detail::mode::read, true>(data), where);
  }
  /// The task is this rank's own.
  template <class T, std::size_t Rank>
  task release(distributed<T, Rank>&& data, std::source_location where = std::source_location::current()) {
    check_owned(detail::door::target(data), where);
    distributed<T, Rank> ending = std::move(data);
    return release_erased(*detail::door::state(ending).release());
  }

  /// Collective: brings the value to every rank's host memory. `auto x = world.acquire(read(handle));`
  template <class T, std::size_t Rank>
  host_access<T, Rank> acquire(detail::access<T, Rank, detail::mode::read, true> access,
                               std::source_location where = std::source_location::current()) {
    return *hold(access, nullptr, where);
  }
  template <class Layout, class... Singles>
  auto acquire(const detail::compound_access<Layout, Singles...>& access,
               std::source_location where = std::source_location::current()) {
    static_assert(((Singles::distributed && Singles::how == detail::mode::read) && ...),
                  "sidus: cluster::acquire reads distributed handles, unless it is given a rank");
    return *hold(access, nullptr, where);
  }
  /// Reads or writes a handle or a compound in the host memory of one rank, which `place` names with
  /// `on_rank` or `on_owner_of`. That rank waits and gets the access; the others get an empty optional. What
  /// it writes goes to the owner when the access ends, and it keeps no copy. The ranks that would submit a
  /// task there make the call. If the value has failed, only that rank throws.
  template <class T, std::size_t Rank, detail::mode How>
  [[nodiscard]] std::optional<host_access<T, Rank>> acquire(
      detail::access<T, Rank, How, true> access, const detail::rank_part& place,
      std::source_location where = std::source_location::current()) {
    return hold(access, &place.choice, where);
  }
  template <class Layout, class... Singles>
  [[nodiscard]] auto acquire(const detail::compound_access<Layout, Singles...>& access,
                             const detail::rank_part& place,
                             std::source_location where = std::source_location::current()) {
    return hold(access, &place.choice, where);
  }
  /// The same for a whole array, or for a box of its cells, whose first is then at 0 in the view. Every rank
  /// makes the call. While the access lasts, it takes as much memory as the tiles that it touches.
  template <class T, std::size_t Rank, detail::mode How>
  [[nodiscard]] std::optional<host_access<T, Rank>> acquire(
      detail::array_access<T, Rank, How, false> access, const detail::rank_part& place,
      std::source_location where = std::source_location::current()) {
    return hold<T, Rank>({access.core, How}, place.choice, where);
  }
  template <class T, std::size_t Rank, detail::mode How>
  [[nodiscard]] std::optional<host_access<T, Rank>> acquire(
      detail::array_access<T, Rank, How, false> access, const box<Rank>& cells,
      const detail::rank_part& place, std::source_location where = std::source_location::current()) {
    return hold<T, Rank>({access.core, How, cells.first.at, cells.last.at}, place.choice, where);
  }

  /// A task of this rank alone, for `after`, that ends when one of the program's own requests is complete and
  /// `status` is filled in. Until then Sidus tests the request, as it does its own, and the program must not.
  /// If MPI returns an error, the task fails as an `event` does. A wait for everything waits for it.
  task when_complete(const label& name, MPI_Request started, MPI_Status* status = MPI_STATUS_IGNORE);

  /// As `runtime::record`, for this cluster's calls and its runtime's. Sends, receives, flushes and loops
  /// over tiles may be recorded too. Each rank records what it would submit.
  [[nodiscard]] recording record(const std::function<void()>& submit_round,
                                 graphs use = graphs::where_possible,
                                 std::source_location where = std::source_location::current());
  /// Collective: as `runtime::replay`, with the same number on every rank. It may wait for the other ranks.
  /// Throws `error` if any data has been given new owners since the round was recorded.
  void replay(const recording& round, std::size_t rounds = 1,
              std::source_location where = std::source_location::current());
  /// Collective: replays until a distributed value says stop, and returns the number of rounds.
  template <class Flag>
  std::size_t replay(const recording& round, const until<Flag>& stop,
                     std::source_location where = std::source_location::current()) {
    return detail::replay_until(*this, round, stop, where);
  }

  /// Collective: waits until every rank's tasks and transfers have ended, and brings borrowed memory up to
  /// date as `runtime::wait` does. If any failed, throws the same `task_error` on every rank.
  void wait(std::source_location where = std::source_location::current());
  /// The same, but values stay where they are. Ranks need not agree on which of the two they call.
  void wait(no_write_back_t tag, std::source_location where = std::source_location::current());

 private:
  friend class detail::submitter<true, cluster>;

  friend struct detail::door;
  explicit cluster(std::shared_ptr<detail::cluster_state> state) : messenger(std::move(state)) {}

  template <class T, std::size_t Rank>
  distributed<T, Rank> adopt(handle<T, Rank>& data, std::optional<int> owner,
                             std::optional<std::int64_t> name, std::source_location where) {
    adopt_erased(detail::door::inside(data), owner, name, where);
    return detail::door::make<distributed<T, Rank>>(std::move(detail::door::state(data)));
  }
  // Without a place, these two give every rank the access.
  template <class T, std::size_t Rank, detail::mode How>
  std::optional<host_access<T, Rank>> hold(detail::access<T, Rank, How, true> access,
                                           const detail::rank_choice* place, std::source_location where) {
    static_assert(How <= detail::mode::read_write, "sidus: acquire takes read(), write() or read_write()");
    detail::use wanted[] = {{access.target, How}};
    detail::access_guard held = acquire_erased(wanted, place, where);
    if (!held) return std::nullopt;
    return detail::door::make<host_access<T, Rank>>(std::move(held), wanted[0].target);
  }
  template <class Layout, class... Singles>
  auto hold(detail::compound_access<Layout, Singles...> access, const detail::rank_choice* place,
            std::source_location where) {
    static_assert(((Singles::distributed && Singles::how <= detail::mode::read_write) && ...),
                  "sidus: cluster::acquire takes read(), write() or read_write() of distributed handles");
    detail::access_guard held = acquire_erased(access.uses, place, where);
    std::optional<decltype(detail::hold_compound({}, access))> made;
    if (held) made.emplace(detail::hold_compound(std::move(held), access));
    return made;
  }
  template <class T, std::size_t Rank>
  std::optional<host_access<T, Rank>> hold(const detail::array_cells& wanted,
                                           const detail::rank_choice& place, std::source_location where) {
    detail::data* local = nullptr;
    detail::access_guard held = acquire_cells(wanted, place, local, where);
    if (!held) return std::nullopt;
    return detail::door::make<host_access<T, Rank>>(std::move(held), local);
  }
  /// `local` gets the handle that has the cells, which lasts as long as the access.
  detail::access_guard acquire_cells(const detail::array_cells& wanted, const detail::rank_choice& place,
                                     detail::data*& local, std::source_location where);
  void adopt_erased(detail::data* target, std::optional<int> owner, std::optional<std::int64_t> name,
                    std::source_location where);
  detail::tiling_pointer create_tiling(const label& name, std::size_t element_bytes,
                                       const std::array<std::size_t, 2>& size,
                                       const std::array<std::size_t, 2>& tile, detail::tile_grid grid);
  void visit_tiles(detail::tiling* tiles, reach near,
                   const std::function<void(std::size_t, std::size_t)>& visit, std::source_location where);
  void open_erased(detail::use total, std::source_location where);
  void migrate_erased(std::span<const detail::use> targets, int owner, std::source_location where);
  void redistribute_erased(detail::tiling* tiles, detail::tile_grid grid, std::source_location where);
  void exchange_tiles(detail::tiling* tiles, detail::data* whole, int root, bool scatters,
                      std::source_location where);
  void exchange_erased(std::span<const detail::use> spread, std::span<const detail::use> local, int root,
                       std::source_location where);
  void flush_erased(std::span<const detail::use> targets, std::source_location where);
  task submit_erased(const detail::submission& wanted);
  /// The first use is to name the result.
  task spawn_erased(const detail::submission& wanted, const detail::registration& value,
                    detail::data_pointer& result);
  /// Each use then names the handle that has the value.
  detail::access_guard acquire_erased(std::span<detail::use> wanted, const detail::rank_choice* place,
                                      std::source_location where);
  detail::partition_parts partition_erased(detail::data* parent, std::span<const detail::cut> cuts,
                                           std::source_location where);
  void copy_erased(std::span<const detail::use> to, std::span<const detail::use> from,
                   std::source_location where);
  void discard_erased(std::span<const detail::use> targets, std::source_location where);
  void prefetch_erased(std::span<const detail::use> targets, std::optional<int> to,
                       std::source_location where);
  void wont_use_erased(std::span<const detail::use> targets, std::source_location where);
  void check_owned(const detail::data* target, std::source_location where) const;
  task release_erased(detail::data& target);
};

template <class T>
T future<T>::get(std::source_location where) const {
  if (this->target_ == nullptr) detail::refuse_future("is empty or moved-from", where);
  const auto held = home_->acquire(read(*this), where);
  return *held;
}

}  // namespace sidus::mpi
