#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <source_location>
#include <span>
#include <tuple>
#include <type_traits>
#include <vector>

#include <sidus/access.hpp>
#include <sidus/compound.hpp>
#include <sidus/counters.hpp>
#include <sidus/detail/export.hpp>
#include <sidus/detail/submitter.hpp>
#include <sidus/handle.hpp>
#include <sidus/label.hpp>
#include <sidus/memory.hpp>
#include <sidus/packing.hpp>
#include <sidus/partition.hpp>
#include <sidus/recording.hpp>
#include <sidus/settings.hpp>
#include <sidus/task.hpp>
#include <sidus/view.hpp>
#include <sidus/workers.hpp>

namespace sidus {
namespace detail {

struct registration {
  label name;
  std::size_t element_bytes;
  std::span<const std::size_t> extents;
  /// Whether the caller gives the memory; if so, `address` and `strides` describe it.
  bool borrowed = false;
  const void* address = nullptr;
  std::span<const std::size_t> strides{};
  /// Set for a value that has a `packing`.
  const object_type* object = nullptr;
  /// Whether the elements are const.
  bool read_only = false;
  /// The device that has the caller's memory, or any CPU worker for the host.
  worker home{};
};

template <class T, std::size_t Rank>
registration describe(const label& name, std::span<const std::size_t> extents) {
  if constexpr (Rank == 0 && packable<T>) {
    return {.name = name,
            .element_bytes = sizeof(T),
            .extents = extents,
            .object = &object_type_of<std::remove_const_t<T>>};
  } else {
    return {name, element_bytes<T>(), extents};
  }
}

template <class Data>
using seen_as = decltype(std::declval<typename decltype(detail::make_access<mode::read>(
                             std::declval<const Data&>()))::binder>()
                             .template bind<cpu_processor>(nullptr));
/// Whether a copy between them makes sense, but for their extents.
template <class To, class From>
constexpr bool same_kind() {
  return std::is_same_v<seen_as<To>, seen_as<From>>;
}

template <class Layout, class... Singles>
auto hold_compound(access_guard held, const compound_access<Layout, Singles...>& access) {
  std::array<const binding*, sizeof...(Singles)> bindings{};
  for (std::size_t index = 0; index != bindings.size(); ++index)
    bindings[index] = host_binding(access.uses[index].target);
  auto whole = typename compound_access<Layout, Singles...>::binder(access).template bind<cpu_processor>(
      bindings.data());
  return door::make<compound_host_access<decltype(whole)>>(std::move(held), std::move(whole));
}

// What the program gets for an access of either kind, and the uses that it stands for.

template <class T, std::size_t Rank, mode How>
host_access<T, Rank> hold(access_guard held, const access<T, Rank, How, false>& single) {
  return door::make<host_access<T, Rank>>(std::move(held), single.target);
}
template <class Layout, class... Singles>
auto hold(access_guard held, const compound_access<Layout, Singles...>& whole) {
  return detail::hold_compound(std::move(held), whole);
}
template <class Access>
using host_access_for = decltype(detail::hold(access_guard(), std::declval<const Access&>()));

template <class T, std::size_t Rank, mode How>
std::array<use, 1> uses_on_host(const access<T, Rank, How, false>& single) {
  static_assert(How <= mode::read_write, "sidus: acquire takes read(), write() or read_write()");
  return {{{single.target, How}}};
}
template <class Layout, class... Singles>
std::span<const use> uses_on_host(const compound_access<Layout, Singles...>& whole) {
  static_assert(!(Singles::distributed || ...), "sidus: cluster::acquire takes distributed handles");
  static_assert(((Singles::how <= mode::read_write) && ...),
                "sidus: acquire takes read(), write() or read_write()");
  return whole.uses;
}

}  // namespace detail

/// This process's workers, devices and task graph. Every member may be called from any thread. Bodies and
/// callbacks may create handles and submit. A CPU body may wait for its own children; their other waits are
/// refused with an `error`.
class SIDUS_API runtime : public detail::submitter<false, runtime> {
 public:
  explicit runtime(const settings& wanted = {});
  /// Waits for all tasks, and puts the value of every remaining handle back in the caller's memory. If a task
  /// failed and no wait has reported it, prints the cause and aborts.
  ~runtime();
  runtime(const runtime&) = delete;
  runtime& operator=(const runtime&) = delete;

  // Handles over the caller's memory, which holds their first value. Memory that overlaps that of another
  // handle is refused with an `error`, unless both have const elements.
  //
  // With a `home` such as `{processor::cuda, 0}`, the memory is that CUDA device's, and its elements must
  // have no gaps between them. Tasks on the device use it in place. The waits and the handle's end put the
  // value there, as they do for memory on the host.

  template <class T>
  [[nodiscard]] handle<T, 0> value(const label& name, T& object) {
    return array(name, view<T, 0>(std::addressof(object), {}));
  }
  template <class T>
  void value(const label& name, const T&& temporary) = delete;
  template <class T>
  [[nodiscard]] handle<T, 1> vector(const label& name, T* elements, std::size_t size, worker home = {}) {
    return array(name, view<T, 1>(elements, {size}), home);
  }
  template <std::ranges::contiguous_range Range>
    requires std::ranges::borrowed_range<Range>
  [[nodiscard]] auto vector(const label& name, Range&& elements) {
    return vector(name, std::ranges::data(elements), std::ranges::size(elements));
  }
  /// Column-major: element (i, j) is `elements[i + j * ld]`.
  template <class T>
  [[nodiscard]] handle<T, 2> matrix(const label& name, T* elements, std::size_t rows, std::size_t columns,
                                    std::size_t ld, worker home = {}) {
    return array(name, view<T, 2>(elements, {rows, columns}, {1, ld}), home);
  }
  /// The first stride must be 1, and each later one must clear the dimensions before it.
  template <class T, std::size_t Rank>
  [[nodiscard]] handle<T, Rank> array(const label& name, const view<T, Rank>& elements, worker home = {}) {
    std::array<std::size_t, Rank> extents{};
    std::array<std::size_t, Rank> strides{};
    for (std::size_t d = 0; d != Rank; ++d) {
      extents[d] = elements.extent(d);
      strides[d] = elements.stride(d);
    }
    detail::registration wanted = detail::describe<T, Rank>(name, extents);
    wanted.borrowed = true;
    wanted.read_only = std::is_const_v<T>;
    wanted.address = elements.data();
    wanted.strides = strides;
    wanted.home = home;
    return detail::door::make<handle<T, Rank>>(create(wanted));
  }

  // Handles whose memory is allocated at first use. They have no value until something writes them.

  template <class T>
  [[nodiscard]] handle<T, 0> value(const label& name) {
    return array<T, 0>(name, std::array<std::size_t, 0>{});
  }
  template <class T>
  [[nodiscard]] handle<T, 1> vector(const label& name, std::size_t size) {
    return array<T, 1>(name, std::array{size});
  }
  template <class T>
  [[nodiscard]] handle<T, 2> matrix(const label& name, std::size_t rows, std::size_t columns) {
    return array<T, 2>(name, std::array{rows, columns});
  }
  template <class T, std::size_t Rank>
  [[nodiscard]] handle<T, Rank> array(const label& name, const std::array<std::size_t, Rank>& extents) {
    static_assert(Rank <= detail::max_rank, "sidus: an array has at most 8 dimensions");
    return detail::door::make<handle<T, Rank>>(create(detail::describe<T, Rank>(name, extents)));
  }

  /// A new view of a handle, or of a child: `auto tiles = rt.partition(a, split::blocks(4, 4));`
  template <class T, std::size_t Rank>
  [[nodiscard]] partitioned<handle<T, Rank>> partition(
      const handle<T, Rank>& parent, const split& how,
      std::source_location where = std::source_location::current()) {
    static_assert(Rank != 0, "sidus: a single value cannot be partitioned");
    return detail::door::make<partitioned<handle<T, Rank>>>(
        partition_erased(detail::door::inside(parent), detail::door::parts(how), where));
  }

  // These take a handle, a compound or a range of handles. They are ordered among tasks, and never wait.

  /// Gives `to` the value of `from`, which has the same extents. The copy is made where it is cheapest.
  template <detail::accessible To, detail::accessible From>
  task copy(const To& to, const From& from, std::source_location where = std::source_location::current()) {
    static_assert(detail::same_kind<To, From>(),
                  "sidus: a copy needs the same elements and rank on both sides");
    return copy_erased(detail::uses_of<detail::mode::write, false>(to),
                       detail::uses_of<detail::mode::read, false>(from), where);
  }
  /// Drops the value, so that it is never copied again. The buffers stay for the next write.
  template <detail::accessible Data>
  void discard(const Data& data, std::source_location where = std::source_location::current()) {
    discard_erased(detail::uses_of<detail::mode::write, false>(data), where);
  }
  /// A hint to bring the value to the host, or to device `index` of a kind. It does nothing if there is no
  /// value, no device of that kind, or no room that nothing else wants.
  template <detail::accessible Data>
  void prefetch(const Data& data, processor kind, int index = 0,
                std::source_location where = std::source_location::current()) {
    prefetch_erased(detail::uses_of<detail::mode::read, false>(data), kind, index, where);
  }
  /// A hint that the value will not be needed soon. It comes home now, and its copies are the first to be
  /// evicted.
  template <detail::accessible Data>
  void wont_use(const Data& data, std::source_location where = std::source_location::current()) {
    wont_use_erased(detail::uses_of<detail::mode::read, false>(data), where);
  }

  /// Ends a handle or a compound without waiting, even in a body. Borrowed memory is the caller's again, with
  /// the final value, when the returned task is done.
  template <class T, std::size_t Rank>
  task release(handle<T, Rank>&& data, std::source_location where = std::source_location::current()) {
    detail::data_pointer* const owners[] = {&detail::door::state(data)};
    return release_erased(owners, where);
  }
  template <class Layout, class... Parts>
  task release(compound<Layout, Parts...>&& data,
               std::source_location where = std::source_location::current()) {
    const auto list = [](auto&... parts) { return std::array{&detail::door::state(parts)...}; };
    return release_erased(std::apply(list, detail::door::parts(data)), where);
  }

  /// Waits for the access's turn, as a task would, and returns the value in host memory:
  /// `auto x = rt.acquire(read(handle));`. Throws `task_error` if it reads a failed value.
  template <class T, std::size_t Rank, detail::mode How>
  host_access<T, Rank> acquire(detail::access<T, Rank, How, false> access,
                               std::source_location where = std::source_location::current()) {
    return detail::hold(acquire_erased(detail::uses_on_host(access), where), access);
  }
  template <class Layout, class... Singles>
  auto acquire(const detail::compound_access<Layout, Singles...>& access,
               std::source_location where = std::source_location::current()) {
    return detail::hold(acquire_erased(detail::uses_on_host(access), where), access);
  }
  /// As `acquire`, but returns nothing if it would have to wait for a task or another access. It does wait
  /// for a copy from a device. A try that fails may start to fold a reduction, or to gather a partition's
  /// children.
  template <class Access>
  [[nodiscard]] std::optional<detail::host_access_for<Access>> try_acquire(
      const Access& access, std::source_location where = std::source_location::current()) {
    detail::access_guard held = try_acquire_erased(detail::uses_on_host(access), where);
    if (!held) return std::nullopt;
    return detail::hold(std::move(held), access);
  }
  /// Takes the access's place among the tasks, and returns at once, even in a body. When its turn comes,
  /// `granted` is called, under the rules of `on_done`, with what `acquire` would return; it may keep that.
  /// The task is done when `granted` has returned. If the value has failed, the task fails without the call.
  template <class Access, class Function>
  task acquire_async(const Access& access, Function granted,
                     std::source_location where = std::source_location::current()) {
    static_assert(std::is_invocable_v<Function&, detail::host_access_for<Access>>,
                  "sidus: the callback of acquire_async takes what acquire would return");
    // A `std::function` must be copyable, and the callback need not be.
    const auto call = [access, kept = std::make_shared<Function>(std::move(granted))](
                          detail::access_guard held) { (*kept)(detail::hold(std::move(held), access)); };
    return acquire_async_erased(detail::uses_on_host(access), call, where);
  }

  /// Keeps what a function submits on this thread as one round of a loop, and runs none of it. The function
  /// may submit, copy, discard, give hints, and make handles and partitions. Any other call that is ordered
  /// among tasks throws `error`. A body is called for many rounds, but a CUDA body may be called for only the
  /// first few, after which its work is repeated as it was. So what changes between rounds must live in
  /// handles.
  [[nodiscard]] recording record(const std::function<void()>& submit_round,
                                 graphs use = graphs::where_possible,
                                 std::source_location where = std::source_location::current());
  /// Has the effect of submitting the round that many times. It may wait for some of the rounds, and for the
  /// tasks before them. Throws `error` if a handle that the round names has ended.
  void replay(const recording& round, std::size_t rounds = 1,
              std::source_location where = std::source_location::current());
  /// Replays until a value says stop, and returns the number of rounds. Throws `task_error` if that value
  /// fails.
  template <class Flag>
  std::size_t replay(const recording& round, const until<Flag>& stop,
                     std::source_location where = std::source_location::current()) {
    return detail::replay_until(*this, round, stop, where);
  }

  /// Waits until no task, transfer or callback is left, and puts every value in the memory that its handle
  /// borrows. Throws the first `task_error` among the tasks that this thread has submitted since its last
  /// call, or else among the failures that no other thread has heard of.
  void wait(std::source_location where = std::source_location::current()) { wait_erased(true, where); }
  /// The same, but it moves no data.
  void wait(no_write_back_t /*tag*/, std::source_location where = std::source_location::current()) {
    wait_erased(false, where);
  }
  /// As `task::cancel`, for every task that would start from now until the end of the next `wait()`, of this
  /// runtime or of one of its clusters. One rank may call it alone.
  void cancel(std::source_location where = std::source_location::current());

  /// No task starts until there has been a `resume` for each `pause`, or the runtime is destroyed. It returns
  /// at once, and tasks that have started go on. Submissions are accepted, and idle workers sleep.
  void pause(std::source_location where = std::source_location::current());
  /// Throws `error` if no `pause` is left for it.
  void resume(std::source_location where = std::source_location::current());

  /// The number of CPU workers, or of devices of that kind.
  [[nodiscard]] int workers(processor kind) const noexcept;
  /// The host, each CUDA device, each OpenCL device, and then the disk if there is one.
  [[nodiscard]] std::vector<memory_usage> memories() const;
  [[nodiscard]] runtime_counters counters() const;

 private:
  friend struct detail::door;
  friend class detail::submitter<false, runtime>;

  explicit runtime(std::shared_ptr<detail::engine> started) : state_(std::move(started)) {}

  detail::data_pointer create(const detail::registration& wanted);
  void wait_erased(bool writes_back, std::source_location where);
  task submit_erased(const detail::submission& wanted);
  detail::access_guard acquire_erased(std::span<const detail::use> wanted, std::source_location where);
  detail::access_guard try_acquire_erased(std::span<const detail::use> wanted, std::source_location where);
  task acquire_async_erased(std::span<const detail::use> wanted,
                            std::function<void(detail::access_guard)> granted, std::source_location where);
  detail::partition_parts partition_erased(detail::data* parent, std::span<const detail::cut> cuts,
                                           std::source_location where);
  task copy_erased(std::span<const detail::use> to, std::span<const detail::use> from,
                   std::source_location where);
  void discard_erased(std::span<const detail::use> targets, std::source_location where);
  void prefetch_erased(std::span<const detail::use> targets, processor kind, int index,
                       std::source_location where);
  void wont_use_erased(std::span<const detail::use> targets, std::source_location where);
  task release_erased(std::span<detail::data_pointer* const> owners, std::source_location where);

  std::shared_ptr<detail::engine> state_;
};

}  // namespace sidus
