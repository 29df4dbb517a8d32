#pragma once

// The sends and receives of a `cluster`.

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <source_location>
#include <span>
#include <type_traits>
#include <utility>

#include <sidus/detail/export.hpp>
#include <sidus/runtime.hpp>
#include <sidus/task.hpp>

namespace sidus::detail {

class cluster_state;
class messenger;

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
class [[nodiscard]] SIDUS_API request {
 public:
  request() = default;

  /// Makes progress, and says whether the transfer has ended.
  [[nodiscard]] bool test() const;
  /// Throws `task_error` if the transfer failed or carried a failed value.
  void wait(std::source_location where = std::source_location::current()) const;

 private:
  friend class detail::messenger;
  request(std::weak_ptr<detail::cluster_state> owner, task transfer)
      : owner_(std::move(owner)), transfer_(transfer) {}

  std::weak_ptr<detail::cluster_state> owner_;
  task transfer_;
};

struct send_options {
  /// Among large messages, a higher level goes first. Small ones never wait for large ones.
  int priority = 0;
  /// The send ends only once its receive has had its turn, and the message is never staged.
  bool synchronous = false;
};

}  // namespace sidus::mpi

namespace sidus::detail {

// NOLINTBEGIN(performance-unnecessary-value-param): it misses the moves in calls that depend on a template.
class SIDUS_API messenger {
 public:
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
  mpi::request send_async(const handle<T, Rank>& data, int to, std::int64_t tag,
                          std::source_location where = std::source_location::current()) {
    return {state_, transfer(detail::uses_of<detail::mode::read, false>(data), to, tag, {}, where)};
  }
  template <class T, std::size_t Rank>
  mpi::request receive_async(const handle<T, Rank>& data, int from, std::int64_t tag,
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
  mpi::request send_async(const Data& data, int to, std::int64_t tag,
                          std::source_location where = std::source_location::current()) {
    return {state_, transfer(detail::uses_of<detail::mode::read, false>(data), to, tag, {}, where)};
  }
  template <detail::several Data>
  mpi::request receive_async(const Data& data, int from, std::int64_t tag,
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

  // The sends again, with options.

  template <accessible Data>
  void send(const Data& data, int to, std::int64_t tag, mpi::send_options how,
            std::source_location where = std::source_location::current()) {
    refuse_wait_in_task(where);
    send_async(data, to, tag, how, where).wait(where);
  }
  template <accessible Data>
  mpi::request send_async(const Data& data, int to, std::int64_t tag, mpi::send_options how,
                          std::source_location where = std::source_location::current()) {
    return {state_, transfer(detail::uses_of<mode::read, false>(data), to, tag, {}, where, how)};
  }
  template <accessible Data>
  void send_detached(const Data& data, int to, std::int64_t tag, transfer_callback done,
                     mpi::send_options how, std::source_location where = std::source_location::current()) {
    transfer(detail::uses_of<mode::read, false>(data), to, tag, std::move(done), where, how);
  }

 protected:
  explicit messenger(std::shared_ptr<cluster_state> state) : state_(std::move(state)) {}
  ~messenger() = default;

  std::shared_ptr<cluster_state> state_;

 private:
  void refuse_wait_in_task(std::source_location where) const;
  task transfer(std::span<const use> what, int peer, std::int64_t tag, transfer_callback done,
                std::source_location where, mpi::send_options how = {});
};
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace sidus::detail
