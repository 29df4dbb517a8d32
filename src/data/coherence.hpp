#pragma once

// Keeps a handle's copies coherent.
//
// data::status has a bit for each memory that holds the value. The graph keeps a writer apart from all other
// accesses, so the bits change in two ways only: a reader adds its memory, or a writer leaves only its own. A
// device sets its bit when it issues the kernel or the upload, since everything that it does later is ordered
// behind that in its streams. The host's bit is set only once the bytes are there.
//
// A value that is not on the host is on its origin, the device that wrote it. Other devices copy it from
// there if they are connected to it, and otherwise through the host. Eviction takes a device's bit away, but
// the origin's only once the host has the value.
//
// The members of a partition share a host buffer, but each has a status of its own. While a view is open for
// reading, a member's write-back may therefore store bytes that another's has stored already. Before any
// member is written, those that overlap it give up their value.
//
// A write-back is not a node of the graph: it may outlive the reader that asked for it, and eviction may
// begin one at any time. So while one is `writing_back`, nothing else writes or frees the host buffer, and a
// writer on a device makes it stale. A node that needs it to land waits in the handle's list. A pure write on
// the host takes the devices' bits away as it is gathered, after which none can begin.

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "data/data.hpp"
#include "data/host_memory.hpp"
#include "data/outdated_handles.hpp"
#include "data/pager.hpp"
#include "graph/failure.hpp"

namespace sidus::detail {

/// A value that is arriving for a device. Its writer keeps this alive, and the handle's turn, until the
/// device has moved it on from `asked`.
struct inflow {
  enum class stage : std::uint8_t {
    asked,
    /// For a direct one: the writer may fill `copy`, and then claims the device and ends the loan.
    lent,
    /// The device holds the value, or has declined.
    over,
  };

  data* target;
  /// If not, the bytes come to the host buffer, which is contiguous, and the device copies each piece from
  /// there.
  bool direct;
  std::atomic<std::size_t> arrived_bytes{0};
  std::atomic<stage> state{stage::asked};
  // The device's until then.
  replica* copy = nullptr;
  std::size_t uploaded_bytes = 0;
};

/// The hook through which coherence reaches a device. Any thread may call it.
class device_memory {
 public:
  /// Copies the replica to the host buffer, then calls `coherence::complete_write_back`.
  virtual void request_write_back(data& target) = 0;
  /// Frees the replica, if there is one, of a handle that has ended.
  virtual void drop(data& target) = 0;
  /// Whether this device can copy straight from that one.
  [[nodiscard]] virtual bool reaches(memory_id other) const = 0;
  [[nodiscard]] virtual bool has_failed() const = 0;
  [[nodiscard]] virtual processor kind() const = 0;
  virtual void expect(inflow& arriving) = 0;
  /// Calls a function with the device current on this thread.
  virtual void while_current(const std::function<void()>& function) = 0;

 protected:
  ~device_memory() = default;
};

class SIDUS_INTERNAL coherence {
 public:
  /// Without a disk, `paging` is null.
  coherence(host_memory& host, pager* paging, failure_log& failures)
      : host_(host), pager_(paging), has_swap_space_(paging != nullptr), failures_(failures) {}

  /// Comes before the first handle. The first device added is memory 1.
  void add_device(device_memory& memory) { devices_.push_back(&memory); }

  /// Until `open_swap_space`, it is only for the handles that swap to their homes.
  void page_with(pager& paging) { pager_.store(&paging, std::memory_order_release); }
  /// For the handles that are created from now on, and those that are given to `start_paging`.
  void open_swap_space() { has_swap_space_ = true; }
  [[nodiscard]] bool has_swap_space() const { return has_swap_space_; }
  /// Lets a root that no node uses go to swap space, if it can.
  void start_paging(data& root);
  /// Null without a disk.
  [[nodiscard]] pager* paged() const { return pager_.load(std::memory_order_acquire); }

  /// Prepares a new handle, whose root is set. If it is borrowed, so is its host address, or its `home`.
  void adopt(data& fresh);
  /// Gives a root that is not paged its host buffer, which its children count on. Returns false if there is
  /// no room.
  [[nodiscard]] bool reserve_host(data& root);
  /// Whether giving a root that buffer may reach the program's functions. Making room packs other handles.
  [[nodiscard]] bool allocating_calls_program(const data& root) const {
    return paged() != nullptr || host_.calls_program(root);
  }
  [[nodiscard]] std::string no_room(const data& target) const { return host_.no_room(target); }
  void note_filled(data& paged_root) { paged()->note_filled(paged_root); }
  void note_partitioned(data& paged_root) { paged()->note_partitioned(paged_root); }
  /// Makes the program's own buffer in a memory the one that the handle has there. No node uses the handle,
  /// and it has no other buffer there. Its interface manages devices or, for the host, is about to become
  /// opaque.
  void borrow_buffer(data& target, memory_id memory);
  /// Gives a new handle its first value: in a buffer that it borrows on a device or, for the host, at the
  /// home that it swaps to.
  static void start_from_home(data& fresh, memory_id memory);
  /// For the only user of a root that is not paged: frees the host buffer unless it has the only copy.
  void evict_from_host(data& root);
  /// Frees every buffer that Sidus allocated. The caller is the handle's last writer, gathered on the host.
  void free_buffers(data& target);

  /// Whether the host can use the handle as it is.
  [[nodiscard]] static bool usable_on_host(node_access access) {
    // Acquire: pairs with the change that made the host a holder, and so with the bytes and their address.
    const std::uint32_t status = data_of(access).status.load(std::memory_order_acquire);
    if (access.writes()) return status == data::on_host;
    return (status & data::on_host) != 0 || access.repeats();
  }

  struct gathered {
    /// The node waits for a write-back, and is no longer the caller's.
    bool waiting = false;
    failure_ptr failed_input{};
  };
  /// Sees to it that each value that the node reads is within reach of `memory`, and that the host buffers
  /// that it writes are free. A failed input is reported only then. Call it again for a node that
  /// `complete_write_back` returns.
  [[nodiscard]] gathered gather(node& task, memory_id memory);

  struct homecoming {
    /// If not, `bytes` from the start of the host buffer may be read already.
    bool over;
    std::size_t bytes;
    failure_ptr failed{};
  };
  /// For a reader that polls, in place of gathering.
  [[nodiscard]] homecoming follow_home(data& target);
  /// For a writer on the host: the device that will probably read the value next, or the host.
  [[nodiscard]] memory_id likely_reader(data& target) const;
  [[nodiscard]] device_memory& device_at(memory_id memory) const {
    return *devices_[static_cast<std::size_t>(memory) - 1];
  }

  /// Brackets a gathered node's use of its host buffers, and makes the host the only holder of what it
  /// writes. The first throws `error`, and holds nothing, if there is no memory. The second measures the
  /// objects that were written, and returns what that threw.
  void begin_on_host(std::span<const node_access> accesses, holder who);
  [[nodiscard]] std::exception_ptr end_on_host(std::span<const node_access> accesses, holder who) noexcept;
  /// Both, around a function. Throws what any of the three does.
  template <class Use>
  void use_on_host(std::span<const node_access> accesses, holder who, Use use) {
    begin_on_host(accesses, who);
    try {
      use();
    } catch (...) {
      let_go(accesses, who);
      throw;
    }
    if (const std::exception_ptr thrown = end_on_host(accesses, who)) std::rethrow_exception(thrown);
  }
  /// The parts of those two. Holding matters only for paged handles.
  void hold(std::span<const node_access> accesses, holder who) {
    if (paged() != nullptr) paged()->hold(accesses, who);
  }
  void let_go(std::span<const node_access> accesses, holder who) noexcept {
    if (paged() != nullptr) paged()->let_go(accesses, who);
  }
  void claim_host(data& target);
  void measure(data& target);

  /// A gathered pure writer leaves the handle without a value.
  void forget(data& target);
  /// The same for one that is not gathered, on a handle that is not paged. Returns false, having done
  /// nothing, while a write-back is in flight.
  [[nodiscard]] static bool try_forget(data& target);
  /// Leaves the value to another view, so that no device writes it back any more. Returns false while a
  /// write-back is in flight, for which a `waiter` then waits as if it had been gathered.
  [[nodiscard]] static bool give_up(data& target, node* waiter);
  /// For the writer of a partition's member on a device, if the shared host buffer has that value too.
  void note_on_host(data& target);
  /// Makes the handle's copies the first to be evicted.
  void demote(data& target);

  void claim_device(data& target, memory_id memory);
  [[nodiscard]] outdated_handles& outdated() { return outdated_; }
  /// For a gathered reader on a device that lacks the value: the origin and its replica, whose loan the
  /// caller ends once it has its copy, or the host and null.
  [[nodiscard]] static std::pair<memory_id, replica*> borrow(data& target);
  static void add_holder(data& target, memory_id memory);
  static void mark_failed(data& target, const failure_ptr& why);
  /// Has the value fail only at `apply_deferred_failure`, so that other contributions to it still run.
  static void defer_failure(data& target, const failure_ptr& why);
  static void apply_deferred_failure(data& target);
  [[nodiscard]] static failure_ptr failure_of(data& target);

  /// Lets a device write back a value that nobody waits for yet. If true, it must, and then call
  /// `complete_write_back`.
  [[nodiscard]] bool begin_write_back(data& target);
  enum class eviction : std::uint8_t {
    /// The device holds the value no longer, and may free the replica.
    done,
    /// As if `begin_write_back` had returned true.
    must_write_back,
    /// It is in use, or on its way home.
    not_yet,
    /// It is the only copy, and the host has no room.
    impossible,
  };
  /// Takes a replica one step towards eviction. Unless `may_drop`, that is at most to make it clean. `needed`
  /// says that a task waits for the room.
  [[nodiscard]] eviction evict(replica& copy, memory_id memory, bool may_drop, bool needed);
  [[nodiscard]] static bool write_back_is_stale(data& target);
  /// Ends a write-back; after a `problem` the value is lost, or else stays on its device. Returns the nodes
  /// that waited. The handle may be gone afterwards.
  [[nodiscard]] node_list complete_write_back(data& target, std::string_view problem, bool is_lost);

 private:
  using guard = std::unique_lock<std::mutex>;
  class buffer_change;
  enum class allocation : std::uint8_t { done, no_room, look_again };

  gathered demand(node_access access, memory_id memory, node* waiter, bool for_hint);
  /// Gives the handle its host buffer. Where that may reach the program's functions, it drops the handle's
  /// lock meanwhile, and the caller must `look_again` at the handle.
  [[nodiscard]] allocation allocate_host(data& target, guard& held);
  /// The same for a root, whose lock stays held. It does nothing where it says `look_again`.
  [[nodiscard]] allocation allocate_under_lock(data& root);
  [[nodiscard]] bool can_be_paged(const data& target) const;

  host_memory& host_;
  std::atomic<pager*> pager_;
  std::atomic<bool> has_swap_space_;
  failure_log& failures_;
  std::vector<device_memory*> devices_;
  outdated_handles outdated_;
  /// For `data::buffer_is_changing`, under any handle's lock.
  std::condition_variable_any buffer_changed_;
};

}  // namespace sidus::detail
