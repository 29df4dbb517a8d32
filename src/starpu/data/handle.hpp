#pragma once

// A C program's handle: one descriptor for each memory node, over the engine's `data`, which owns it.
//
// interfaces.hpp says how the engine allocates and copies its buffers.

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plan/partition_state.hpp"
#include "starpu/core/session.hpp"
#include "starpu/layouts/array_form.hpp"

namespace sidus::detail::capi {

struct barrier;
struct loan_request;

/// No memory has this number, so its descriptors never have a buffer.
inline constexpr unsigned blank_node = STARPU_MAXNODES - 1;

/// What another part of the C API keeps with a handle.
struct handle_annex {
  virtual ~handle_annex() = default;
  /// The handle is being unregistered, and may still be used. This must not block.
  virtual void before_unregister(starpu_data_handle_t handle, bool coherent) = 0;
};

/// One partition of a handle.
struct plan {
  std::unique_ptr<partition_state, partition_releaser> view;
  std::vector<starpu_data_handle_t> children;
};

/// The interfaces of interfaces.hpp that a handle's clone may get.
struct clone_interfaces {
  const data_interface& array;
  const data_interface& opaque;
};

class end_notice;

}  // namespace sidus::detail::capi

// NOLINTNEXTLINE(bugprone-reserved-identifier): applications name this tag.
struct SIDUS_INTERNAL _starpu_data_state final : sidus::detail::interface_state {
  /// Its descriptors are zeroed and have been through `init`.
  explicit _starpu_data_state(starpu_data_interface_ops& operations);
  ~_starpu_data_state() override;
  _starpu_data_state(const _starpu_data_state&) = delete;
  _starpu_data_state& operator=(const _starpu_data_state&) = delete;

  /// The memory of those that ended last is kept from reuse, so that their `magic` still tells.
  static void* operator new(std::size_t bytes);
  static void operator delete(void* block) noexcept;

  [[nodiscard]] void* descriptor(unsigned node) const { return descriptors_.get() + node * stride_; }
  /// For a node of the graph that has the handle in that memory.
  void* bind(unsigned node, const sidus::detail::binding& at) {
    // Acquire: pairs with `rebind`, since readers share the descriptor.
    if (bound_[node].load(std::memory_order_acquire) != at.address) [[unlikely]]
      rebind(node, at);
    if (node != STARPU_MAIN_RAM && is_resizable_) take_lengths(node);
    return descriptor(node);
  }
  /// After a kernel or the program has had it for writing on a device. The host's descriptor has the lengths
  /// that count, and `bind` hands them to the devices.
  void written_on(unsigned node) {
    if (is_resizable_) give_lengths(node);
  }
  /// Whether a kernel has changed the lengths of a vector or a matrix that the engine copies.
  [[nodiscard]] bool is_resized() const {
    return is_resizable_ && sidus::detail::capi::lengths_of(ops, descriptor(STARPU_MAIN_RAM)) != registered_;
  }
  /// Hands a state whose descriptors are filled in to its `data`.
  static void attach(std::unique_ptr<_starpu_data_state> state, sidus::detail::data& owner,
                     const sidus::detail::data_interface& interface);
  /// No node uses the handle, and it has no buffer that the new interface would treat otherwise.
  void change_interface(const sidus::detail::data_interface& interface);
  /// A copy of a descriptor, with the current lengths and no buffer of Sidus's, to describe others like it.
  [[nodiscard]] std::vector<std::max_align_t> model() const;
  /// What the layout's `to_pointer` or `handle_to_pointer` gives; null if it has neither.
  [[nodiscard]] void* pointer_on(unsigned node);

  /// As `data_interface::describe_like` and `describe_stand_in`.
  void clone(sidus::detail::data& copy, const sidus::detail::capi::clone_interfaces& interfaces) const;
  void stand_in(sidus::detail::data& copy, const sidus::detail::capi::clone_interfaces& interfaces);

 private:
  void rebind(unsigned node, const sidus::detail::binding& at);
  void clone_for_reduction(sidus::detail::data& copy,
                           const sidus::detail::capi::clone_interfaces& interfaces) const;
  void take_lengths(unsigned node);
  void give_lengths(unsigned node);
  /// Lengths as the other side of a copy has them, whose leading dimension began as `to_ld`.
  [[nodiscard]] sidus::detail::capi::lengths translated(sidus::detail::capi::lengths from,
                                                        std::uint32_t from_ld, std::uint32_t to_ld) const;

  // These come first, as they are all that a kernel's thread reads.
  std::size_t stride_;
  std::unique_ptr<std::byte[]> descriptors_;
  std::array<std::atomic<void*>, STARPU_MAXNODES> bound_{};
  /// Whether it is a vector or a matrix that the engine copies, and its lengths on the host at the start.
  bool is_resizable_ = false;
  sidus::detail::capi::lengths registered_;
  /// For a stand-in, the handle that it clones.
  const _starpu_data_state* original_ = nullptr;
  /// A root shares it with the private copies of its family's reductions. They may end after the root and
  /// call the layout's functions as they do, so the last of them sets the root's `ended`.
  std::shared_ptr<sidus::detail::capi::end_notice> shared_end_;

 public:
  static constexpr std::uint32_t living = 0x5d5a7e11;
  /// It was registered while no runtime ran, or has outlived one. The next runtime takes it on at its first
  /// use.
  static constexpr std::uint32_t dormant = 0x5d5a7e12;
  std::uint32_t magic = living;
  /// Whether submission must look at any of the six that follow.
  std::atomic<bool> special{false};
  /// Its last access is submitted, or its runtime has stopped.
  std::atomic<bool> is_closed{false};
  bool sequential = true;
  /// By starpu_data_partition, which makes it unusable.
  bool partitioned = false;
  std::uint32_t write_through = 0;
  starpu_codelet* init_codelet = nullptr;
  /// A copy of the present value that starpu_data_dup_ro has made, and will give again (duplicates.cpp).
  std::atomic<starpu_data_handle_t> duplicate{nullptr};
  void note_change() {
    special = is_closed || !sequential || partitioned || write_through != 0 || init_codelet != nullptr ||
              duplicate != nullptr;
  }
  void close() { special = is_closed = true; }

  /// Null while the layout registers or unregisters it, and before its first runtime. `name` then has its
  /// name.
  sidus::detail::data* target = nullptr;
  std::string name;
  starpu_data_interface_ops* ops;
  int home = -1;
  bool lives_on_disk = false;
  [[nodiscard]] bool lives_on_device() const { return home > STARPU_MAIN_RAM && !lives_on_disk; }
  /// How many descriptors, from the first, the layout's registration has filled in.
  unsigned described_nodes = STARPU_MAXNODES;
  /// The disk where the layout has allocated a buffer for `swap_out`, or 0.
  std::atomic<unsigned> swap_node{0};
  /// For a multiformat layout of the program's own, a bit for each device that has the CPU's format.
  std::atomic<std::uint32_t> unconverted{0};
  /// On a root, how many accesses that may write have been prepared in its family, if it has an init codelet.
  std::atomic<std::uint64_t> family_writes{1};
  /// That count when the init codelet was run only for a reader's sake, or 0.
  std::atomic<std::uint64_t> initialised_for_reader{0};
  /// On a root: C++ tasks may use the family, and those are not prepared.
  std::atomic<bool> is_named_in_cpp{false};
  /// Set on a copy that starpu_data_dup_ro has made: whose it is, and how many more times it has been given.
  std::atomic<bool> is_duplicate{false};
  starpu_data_handle_t duplicate_of = nullptr;
  int aliases = 0;
  starpu_codelet* fold_codelet = nullptr;
  void* fold_argument = nullptr;
  void* init_argument = nullptr;
  std::shared_ptr<const sidus::detail::reduction_rule> reduction;
  std::unique_ptr<sidus::detail::capi::handle_annex> mpi;

  starpu_data_handle_t parent = nullptr;
  /// The last is that of starpu_data_partition, if it is `partitioned`.
  std::list<sidus::detail::capi::plan> plans;
  /// With an init codelet, the one whose children were last written, until it is completed.
  std::atomic<sidus::detail::capi::plan*> written_plan{nullptr};
  /// For a child, the one among its parent's.
  std::list<sidus::detail::capi::plan>::iterator own_plan;
  /// On a paged root, the holds that keep its buffer where its children's descriptors have it.
  int holds_for_children = 0;

  void* user_data = nullptr;
  void* sched_data = nullptr;
  std::vector<int> coordinates;
  bool out_of_core = true;
  /// A C++ program's handle, which it ends itself.
  bool lent = false;

  /// One for the registration, and one for each task that has yet to ask for its turn. The last to go ends
  /// the handle, and the end sets `ended`.
  std::atomic<int> claims{1};
  bool is_unregistered = false;
  bool ends_coherent = true;
  std::atomic<bool>* ended = nullptr;

  // Under `edges_lock` (tasks/turns.hpp).
  sidus::detail::capi::barrier* lender = nullptr;
  std::list<sidus::detail::capi::loan_request*> borrowers;

  sidus::detail::spin_lock rebinding;
};

namespace sidus::detail::capi {

using handle_state = ::_starpu_data_state;

/// Whether C knows the handle, and so `state_of` may be asked.
[[nodiscard]] inline bool is_c_handle(const data& target) { return target.description != nullptr; }

[[nodiscard]] inline handle_state& state_of(const data& target) {
  return static_cast<handle_state&>(*target.description);
}

[[nodiscard]] inline handle_state& root_of(handle_state& member) {
  return member.parent != nullptr ? root_of(*member.parent) : member;
}

/// For a handle that is not `living`: wakes it if it is dormant and a runtime runs, and refuses any other.
SIDUS_INTERNAL handle_state& wake_or_refuse(starpu_data_handle_t handle, const char* function);

/// Refuses a null handle and, as far as it can tell, an unregistered one.
[[nodiscard]] inline handle_state& checked(starpu_data_handle_t handle,
                                           const char* function = __builtin_FUNCTION()) {
  if (handle == nullptr || handle->magic != handle_state::living) [[unlikely]]
    return wake_or_refuse(handle, function);
  return *handle;
}

/// The same, with a node's descriptor right. A value may have come to the host without a kernel or an
/// acquire, which would have seen to that.
[[nodiscard]] handle_state& pointed(starpu_data_handle_t handle, unsigned node,
                                    const char* function = __builtin_FUNCTION());

/// The engine's mode for a C one.
[[nodiscard]] mode engine_mode(int how, const char* function = __builtin_FUNCTION());

/// Comes before each access is submitted, other than through a task. It refuses a handle that is
/// closed or partitioned, and submits the init codelet if one is needed.
[[nodiscard]] SIDUS_INTERNAL use prepare(starpu_data_handle_t handle, mode how,
                                         const char* function = __builtin_FUNCTION());

/// Comes after a write is linked, and asks for the copies that starpu_data_set_wt_mask wants.
SIDUS_INTERNAL void write_through(handle_state& handle);

/// Whether an access that is submitted now may read it.
[[nodiscard]] bool has_value(handle_state& handle);
/// Comes before a view is gathered. If only some children have a value, the init codelet gives the rest one.
void complete_view(plan& view);
/// The same for every view that an access to this handle would gather.
void complete_views(handle_state& handle, bool is_overwritten = false);
/// Whether no access to the handle itself is unfinished.
[[nodiscard]] bool is_unused(handle_state& handle);
/// Waits until a condition holds, or until nothing runs that could bring it about. Returns whether it holds.
bool wait_while_tasks_run(const std::function<bool()>& condition,
                          const char* function = __builtin_FUNCTION());
/// Blocks until the accesses that are in the handle's order have ended.
void wait_for_uses(handle_state& handle, const char* function = __builtin_FUNCTION());

/// Calls a function, in its turn, with the handles on the host and their host descriptors right. It runs on
/// a CPU worker if there is one. The uses are reads and writes, and may name handles that C does not know.
task submit_internal_task(const char* name, std::span<const use> uses, std::function<void()> function,
                          int priority = 0);

/// Submits what leaves the value in the program's buffer on a device or a disk.
void send_home(handle_state& handle);
/// The handle's value is about to change, or the handle to end.
void forget_duplicate(handle_state& original);
/// For a handle that is being unregistered. Returns true if it has been given out again, and so must stay.
[[nodiscard]] bool drop_alias(handle_state& handle);
/// Lets the other parts finish with a handle that is about to end.
void end_annexes(handle_state& handle, bool coherent);
/// Keeps the engine from writing to the memory of handles that the program never unregistered.
void disown_handles(session& now);

/// Ends a handle without blocking, and then sets `ended`, which may be null.
void unregister(handle_state& handle, bool coherent, std::atomic<bool>* ended);
SIDUS_INTERNAL void drop_claim(handle_state& handle);
void wait_for_end(const std::atomic<bool>& ended, const char* function = __builtin_FUNCTION());
/// Ends all of a handle's partitions without blocking.
void clean_plans(handle_state& parent);

/// Copies between two descriptors of one layout. `line` is the device's stream, or null between hosts.
void copy_descriptors(const starpu_data_interface_ops& ops, void* from, unsigned from_node, void* to,
                      unsigned to_node, stream* line);
/// Copies the value of one handle into another, both bound on the calling worker's node. Returns false if the
/// layout has no way to there.
[[nodiscard]] bool copy_contents(handle_state& to, handle_state& from, stream* line);

/// For a multiformat handle, on a device's thread, ahead of a kernel on `line`.
void convert_for_device(handle_state& handle, unsigned node, stream& line);
/// The same, after its layout has begun a copy between the host and a device, in `line`.
void convert_after_copy(handle_state& handle, unsigned from_node, unsigned to_node, stream& line);

}  // namespace sidus::detail::capi
