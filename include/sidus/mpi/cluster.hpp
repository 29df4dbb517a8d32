#pragma once

#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif
#include <mpi.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <source_location>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include <sidus/mpi/distributed.hpp>
#include <sidus/runtime.hpp>
#include <sidus/task.hpp>

namespace sidus::detail {

class cluster_state;

/// A callback that takes nothing or a `std::exception_ptr`, as `on_done` does.
struct transfer_callback {
  transfer_callback() = default;
  template <class Function>
    requires std::is_invocable_v<Function&, const std::exception_ptr&>
  transfer_callback(Function callback) : function(std::move(callback)) {}
  template <class Function>
    requires(std::is_invocable_v<Function&> && !std::is_invocable_v<Function&, const std::exception_ptr&>)
  transfer_callback(Function callback)
      : function([inner = std::move(callback)](const std::exception_ptr& /*failure*/) mutable { inner(); }) {}

  std::function<void(const std::exception_ptr&)> function;
};

}  // namespace sidus::detail

namespace sidus::mpi {

/// A send or a receive in progress. Dropping it detaches the transfer.
class [[nodiscard]] request {
 public:
  request() = default;

  /// Makes progress, and says whether the transfer has ended.
  [[nodiscard]] bool test() const;
  /// Throws `task_error` if the transfer failed or carried a failed value.
  void wait(std::source_location where = std::source_location::current()) const;

 private:
  friend class cluster;
  request(std::weak_ptr<detail::cluster_state> owner, task transfer)
      : owner_(std::move(owner)), transfer_(transfer) {}

  std::weak_ptr<detail::cluster_state> owner_;
  task transfer_;
};

/// Joins the runtimes of a communicator's ranks. Creating and destroying it are collective.
///
/// `submit` takes distributed handles. Every rank submits the same tasks in the same order. A task runs on
/// the owner of the data that it writes, and Sidus sends that rank each value that it lacks, once. Its
/// callback runs on that rank alone, and on the others `submit` returns a `task` that counts as done, but
/// that `after` still follows across ranks. A reduction's handle does not count as written: each rank gathers
/// its own tasks' contributions, and they reach the owner by a tree.
class cluster : public detail::submitter<true, cluster> {
 public:
  /// Starts MPI unless the program has, and then finalises it at exit. Works on a duplicate of `ranks`.
  explicit cluster(runtime& local, MPI_Comm ranks = MPI_COMM_WORLD);
  /// Waits for all work. If an exception unwinds the cluster on some ranks only, says so and aborts the job.
  ~cluster();
  cluster(const cluster&) = delete;
  cluster& operator=(const cluster&) = delete;

  [[nodiscard]] int rank() const noexcept;
  [[nodiscard]] int size() const noexcept;

  // A send is ordered among tasks as a read of the handle, and a receive as a write. Messages between two
  // ranks with one tag match in the order of submission. Only the elements travel, so the strides may differ.

  template <class T, std::size_t Rank>
  void send(const handle<T, Rank>& data, int to, std::int64_t tag,
            std::source_location where = std::source_location::current()) {
    refuse_wait_in_task(where);
    send_async(data, to, tag, where).wait(where);
  }
  template <class T, std::size_t Rank>
  void receive(const handle<T, Rank>& data, int from, std::int64_t tag,
               std::source_location where = std::source_location::current()) {
    refuse_wait_in_task(where);
    receive_async(data, from, tag, where).wait(where);
  }

  template <class T, std::size_t Rank>
  request send_async(const handle<T, Rank>& data, int to, std::int64_t tag,
                     std::source_location where = std::source_location::current()) {
    return {state_, transfer(detail::uses_of<detail::mode::read, false>(data), to, tag, {}, where)};
  }
  template <class T, std::size_t Rank>
  request receive_async(const handle<T, Rank>& data, int from, std::int64_t tag,
                        std::source_location where = std::source_location::current()) {
    return {state_, transfer(detail::uses_of<detail::mode::write, false>(data), from, tag, {}, where)};
  }

  /// Nothing has to wait for these. `done` follows the rules of `on_done`. The thread that sees a transfer
  /// end may be one of the application's, inside any call of Sidus that moves messages, this one included.
  template <class T, std::size_t Rank>
  void send_detached(const handle<T, Rank>& data, int to, std::int64_t tag,
                     detail::transfer_callback done = {},
                     std::source_location where = std::source_location::current()) {
    transfer(detail::uses_of<detail::mode::read, false>(data), to, tag, std::move(done), where);
  }
  template <class T, std::size_t Rank>
  void receive_detached(const handle<T, Rank>& data, int from, std::int64_t tag,
                        detail::transfer_callback done = {},
                        std::source_location where = std::source_location::current()) {
    transfer(detail::uses_of<detail::mode::write, false>(data), from, tag, std::move(done), where);
  }

  // The same for a compound or a range, whose handles travel as so many messages with the one tag.

  template <detail::several Data>
  void send(const Data& data, int to, std::int64_t tag,
            std::source_location where = std::source_location::current()) {
    refuse_wait_in_task(where);
    send_async(data, to, tag, where).wait(where);
  }
  template <detail::several Data>
  void receive(const Data& data, int from, std::int64_t tag,
               std::source_location where = std::source_location::current()) {
    refuse_wait_in_task(where);
    receive_async(data, from, tag, where).wait(where);
  }
  template <detail::several Data>
  request send_async(const Data& data, int to, std::int64_t tag,
                     std::source_location where = std::source_location::current()) {
    return {state_, transfer(detail::uses_of<detail::mode::read, false>(data), to, tag, {}, where)};
  }
  template <detail::several Data>
  request receive_async(const Data& data, int from, std::int64_t tag,
                        std::source_location where = std::source_location::current()) {
    return {state_, transfer(detail::uses_of<detail::mode::write, false>(data), from, tag, {}, where)};
  }
  template <detail::several Data>
  void send_detached(const Data& data, int to, std::int64_t tag, detail::transfer_callback done = {},
                     std::source_location where = std::source_location::current()) {
    transfer(detail::uses_of<detail::mode::read, false>(data), to, tag, std::move(done), where);
  }
  template <detail::several Data>
  void receive_detached(const Data& data, int from, std::int64_t tag, detail::transfer_callback done = {},
                        std::source_location where = std::source_location::current()) {
    transfer(detail::uses_of<detail::mode::write, false>(data), from, tag, std::move(done), where);
  }

  // Every rank creates the same distributed data in the same order. Doing so sends nothing.

  /// Gives a handle an owner. The value is the owner's; elsewhere the handle only holds copies, and is best
  /// created without memory.
  template <class T, std::size_t Rank>
  [[nodiscard]] distributed<T, Rank> distribute(
      handle<T, Rank>&& data, int owner, std::source_location where = std::source_location::current()) {
    static_assert(!std::is_const_v<T>, "sidus: a distributed handle receives copies, so cannot be const");
    adopt(detail::door::inside(data), owner, where);
    return detail::door::make<distributed<T, Rank>>(std::move(detail::door::state(data)));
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
        create_tiling(name, detail::element_bytes<T>(), size, tile, grid));
  }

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
    const detail::use wanted[] = {{access.target, detail::mode::read}};
    return detail::door::make<host_access<T, Rank>>(acquire_erased(wanted, where), access.target);
  }
  template <class Layout, class... Singles>
  auto acquire(const detail::compound_access<Layout, Singles...>& access,
               std::source_location where = std::source_location::current()) {
    static_assert(((Singles::distributed && Singles::how == detail::mode::read) && ...),
                  "sidus: cluster::acquire reads distributed handles");
    return detail::hold_compound(acquire_erased(access.uses, where), access);
  }

  /// Collective: waits until every rank's tasks and transfers have ended. If any failed, throws the same
  /// `task_error` on every rank.
  void wait(std::source_location where = std::source_location::current());

 private:
  friend class detail::submitter<true, cluster>;

  void refuse_wait_in_task(std::source_location where) const;
  task transfer(std::span<const detail::use> what, int peer, std::int64_t tag, detail::transfer_callback done,
                std::source_location where);
  void adopt(detail::data* target, int owner, std::source_location where);
  detail::tiling_pointer create_tiling(const label& name, std::size_t element_bytes,
                                       const std::array<std::size_t, 2>& size,
                                       const std::array<std::size_t, 2>& tile, block_cyclic grid);
  task submit_erased(const detail::submission& wanted);
  detail::access_guard acquire_erased(std::span<const detail::use> wanted, std::source_location where);
  detail::partition_parts partition_erased(detail::data* parent, std::span<const detail::cut> cuts,
                                           std::source_location where);
  void copy_erased(std::span<const detail::use> to, std::span<const detail::use> from,
                   std::source_location where);
  void discard_erased(std::span<const detail::use> targets, std::source_location where);
  void prefetch_erased(std::span<const detail::use> targets, int to, std::source_location where);
  void wont_use_erased(std::span<const detail::use> targets, std::source_location where);
  void check_owned(const detail::data* target, std::source_location where) const;
  task release_erased(detail::data& target);

  std::shared_ptr<detail::cluster_state> state_;
};

}  // namespace sidus::mpi
