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
/// callback runs on that rank alone, and on the others `submit` returns a `task` that counts as done.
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
    return {state_, transfer(detail::use{sidus::read(data).target, detail::mode::read}, to, tag, {}, where)};
  }
  template <class T, std::size_t Rank>
  request receive_async(const handle<T, Rank>& data, int from, std::int64_t tag,
                        std::source_location where = std::source_location::current()) {
    return {state_,
            transfer(detail::use{sidus::write(data).target, detail::mode::write}, from, tag, {}, where)};
  }

  /// Nothing has to wait for these. `done` follows the rules of `on_done`. The thread that sees a transfer
  /// end may be one of the application's, inside any call of Sidus that moves messages, this one included.
  template <class T, std::size_t Rank>
  void send_detached(const handle<T, Rank>& data, int to, std::int64_t tag,
                     detail::transfer_callback done = {},
                     std::source_location where = std::source_location::current()) {
    transfer(detail::use{sidus::read(data).target, detail::mode::read}, to, tag, std::move(done), where);
  }
  template <class T, std::size_t Rank>
  void receive_detached(const handle<T, Rank>& data, int from, std::int64_t tag,
                        detail::transfer_callback done = {},
                        std::source_location where = std::source_location::current()) {
    transfer(detail::use{sidus::write(data).target, detail::mode::write}, from, tag, std::move(done), where);
  }

  // Every rank creates the same distributed data in the same order. Doing so sends nothing.

  /// Gives a handle an owner. The value is the owner's; elsewhere the handle only holds copies, and is best
  /// created without memory.
  template <class T, std::size_t Rank>
  [[nodiscard]] distributed<T, Rank> distribute(
      handle<T, Rank>&& data, int owner, std::source_location where = std::source_location::current()) {
    static_assert(!std::is_const_v<T>, "sidus: a distributed handle receives copies, so cannot be const");
    adopt(detail::door::inside(data), owner, where);
    return detail::door::make<distributed<T, Rank>>(detail::door::take(data));
  }

  /// A matrix of `size` = {rows, columns} in tiles of `tile`. A tile has no value until a task writes it.
  template <class T>
  [[nodiscard]] tiled_matrix<T> matrix(const label& name, const std::array<std::size_t, 2>& size,
                                       const std::array<std::size_t, 2>& tile, block_cyclic grid) {
    return detail::door::make<tiled_matrix<T>>(
        create_tiling(name, detail::element_bytes<T>(), size, tile, grid));
  }

  /// Collective: brings the value to every rank's host memory. `auto x = world.acquire(read(handle));`
  template <class T, std::size_t Rank>
  host_access<T, Rank> acquire(detail::access<T, Rank, detail::mode::read, true> access,
                               std::source_location where = std::source_location::current()) {
    return detail::door::make<host_access<T, Rank>>(acquire_erased(access.target, where));
  }

  /// Collective: waits until every rank's tasks and transfers have ended. If any failed, throws the same
  /// `task_error` on every rank.
  void wait(std::source_location where = std::source_location::current());

 private:
  friend class detail::submitter<true, cluster>;

  void refuse_wait_in_task(std::source_location where) const;
  task transfer(detail::use what, int peer, std::int64_t tag, detail::transfer_callback done,
                std::source_location where);
  void adopt(detail::data* target, int owner, std::source_location where);
  detail::tiling_pointer create_tiling(const label& name, std::size_t element_bytes,
                                       const std::array<std::size_t, 2>& size,
                                       const std::array<std::size_t, 2>& tile, block_cyclic grid);
  task submit_erased(const detail::submission& wanted);
  detail::acquired acquire_erased(detail::data* target, std::source_location where);

  std::shared_ptr<detail::cluster_state> state_;
};

}  // namespace sidus::mpi
