#include "starpu/data/disks.hpp"

#include <fmt/core.h>

#include <limits>
#include <system_error>
#include <unordered_map>

#include "base/diagnostics.hpp"
#include "starpu/core/inherited.hpp"
#include "starpu/data/handle.hpp"
#include "starpu/data/subsystems.hpp"
#include "starpu/layouts/dense_form.hpp"

int starpu_disk_swap_node = -1;

namespace sidus::detail::capi {
namespace {

constexpr std::size_t unlimited_room = std::numeric_limits<std::size_t>::max();

/// The caller has cleared errno, which the application's functions need not set.
void require_transferred(int status) {
  if (status < 0) throw std::system_error(errno != 0 ? errno : EIO, std::generic_category());
}

/// Keeps each of the pager's slots as an object, on the first disk that has room. The engine owns it, and may
/// outlast the session.
class swap_space final : public disk {
 public:
  ~swap_space() override {
    for (const auto& [offset, each] : slots_) each.place->free(each.object, each.bytes);
  }

  void add(std::shared_ptr<plugged_disk> more) {
    const std::lock_guard held(lock_);
    disks_.push_back(std::move(more));
  }

  void write(std::uint64_t offset, std::span<const std::byte> bytes) override {
    if (bytes.empty()) return;
    const slot taken = take_slot(offset, bytes.size());
    taken.place->write(taken.object, 0, bytes);
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    if (bytes.empty()) return;
    std::unique_lock held(lock_);
    const slot found = slots_.at(offset);
    held.unlock();
    found.place->read(found.object, 0, bytes);
  }

  void forget(std::uint64_t offset, std::size_t bytes) noexcept override {
    // An empty slot shares its offset with the next.
    if (bytes == 0) return;
    std::unique_lock held(lock_);
    const auto found = slots_.extract(offset);
    held.unlock();
    if (found) found.mapped().place->free(found.mapped().object, found.mapped().bytes);
  }

 private:
  struct slot {
    plugged_disk* place;
    void* object;
    std::size_t bytes;
  };

  slot take_slot(std::uint64_t offset, std::size_t bytes) {
    std::unique_lock held(lock_);
    const std::vector<std::shared_ptr<plugged_disk>> places = disks_;
    held.unlock();
    for (const auto& each : places) {
      void* const object = each->allocate(bytes);
      if (object == nullptr) continue;
      held.lock();
      return slots_[offset] = {each.get(), object, bytes};
    }
    throw std::system_error(ENOSPC, std::generic_category());
  }

  std::mutex lock_;
  std::vector<std::shared_ptr<plugged_disk>> disks_;
  std::unordered_map<std::uint64_t, slot> slots_;
};

struct disk_table {
  std::mutex lock;
  /// Each is set before `session::memory_nodes` counts it.
  std::array<std::shared_ptr<plugged_disk>, STARPU_MAXNODES> of_node;
  /// Null until the first is registered, and if the engine has a disk of its own.
  swap_space* swap = nullptr;
};

disk_table& all_disks() { return process_state<disk_table>(); }

int plug_disk(session& now, const starpu_disk_ops& operations, void* parameter, starpu_ssize_t size) {
  if (now.memory_nodes == blank_node) return -ENOSPC;
  void* base = operations.plug(parameter, size);
  if (base == nullptr) return -ENOENT;
  const auto plugged = std::make_shared<plugged_disk>(
      operations, base, size < 0 ? unlimited_room : static_cast<std::size_t>(size));
  const std::lock_guard held(all_disks().lock);
  const unsigned node = now.memory_nodes;
  if (node == blank_node) return -ENOSPC;
  all_disks().of_node[node] = plugged;
  now.memory_nodes = node + 1;
  return static_cast<int>(node);
}

/// Lets the handles that were registered before the first disk go to it, once their tasks have run.
void page_earlier_handles(engine& runtime) {
  if (is_in_kernel_or_callback()) return;
  const thread_registry& threads = runtime.threads();
  wait_while_tasks_run([&] { return threads.tasks_left() == 0; }, "starpu_disk_register");
  for (data* target : runtime.handles().live()) {
    if (!is_c_handle(*target) || target->planned) continue;
    if (handle_state& state = state_of(*target); state.claims == 1 && !state.lent && is_unused(state)) {
      runtime.values().start_paging(*target);
      starpu_data_set_ooc_flag(&state, starpu_data_get_ooc_flag(&state));
    }
  }
}

}  // namespace

void start_disks(session& now) {
  now.memory_nodes = static_cast<unsigned>(now.runtime->workers().device_count()) + 1;
  if (std::optional<std::string> directory = now.runtime->configured().disk_directory)
    starpu_disk_swap_node = std::max(plug_disk(now, starpu_disk_unistd_ops, directory->data(), -1), -1);
}

void stop_disks(session& now) {
  // A reduction that the program left open may need the disks to close.
  for (data* target : now.runtime->has_disk() ? now.runtime->handles().live() : std::vector<data*>()) {
    if (is_c_handle(*target) && target->root == target && target->planned)
      now.runtime->plans().settle(*target, nowhere);
  }
  // Handles may still be on their way home.
  now.runtime->waits().for_tasks();
  // Those that the program never unregistered must let go of the disks while those are there.
  for (data* target : now.runtime->handles().live()) {
    if (!is_c_handle(*target) || !target->paging || target->swaps_to_home || !target->interface->is_opaque())
      continue;
    now.runtime->values().paged()->keep_in_memory(*target, true);
    forget_swapped(state_of(*target));
  }
  all_disks().of_node = {};
  all_disks().swap = nullptr;
  starpu_disk_swap_node = -1;
}

plugged_disk::~plugged_disk() {
  if (ops.unplug != nullptr) ops.unplug(base);
}

void* plugged_disk::allocate(std::size_t bytes) {
  if (ops.alloc == nullptr) return nullptr;
  std::size_t room = room_;
  do {
    if (bytes > room) return nullptr;
  } while (!room_.compare_exchange_weak(room, room - bytes));
  void* const object = ops.alloc(base, bytes);
  if (object == nullptr) room_ += bytes;
  return object;
}

void plugged_disk::free(void* object, std::size_t bytes) {
  if (ops.free != nullptr) ops.free(base, object, bytes);
  // A layout may free another size than it allocated.
  for (std::size_t room = room_; !room_.compare_exchange_weak(room, room + std::min(bytes, ~room));) {
  }
}

void start_pager(session& now) {
  const std::lock_guard held(all_disks().lock);
  if (now.runtime->has_disk()) return;
  auto made = std::make_unique<swap_space>();
  all_disks().swap = made.get();
  now.runtime->add_disk(std::move(made), "starpu_disk_register", unlimited_room);
}

void plugged_disk::read(void* object, std::size_t offset, std::span<std::byte> bytes) const {
  errno = 0;
  require_transferred(ops.read(base, object, bytes.data(), static_cast<off_t>(offset), bytes.size()));
}

void plugged_disk::write(void* object, std::size_t offset, std::span<const std::byte> bytes) const {
  errno = 0;
  require_transferred(ops.write(base, object, bytes.data(), static_cast<off_t>(offset), bytes.size()));
}

plugged_disk& disk_at(unsigned node, const char* function) {
  if (node >= current(function).memory_nodes || !all_disks().of_node[node])
    refuse(function, fmt::format("memory node {} is not a disk", node));
  return *all_disks().of_node[node];
}

void copy_with_disk(std::uintptr_t from, std::size_t from_offset, unsigned from_node, std::uintptr_t to,
                    std::size_t to_offset, unsigned to_node, std::size_t bytes) {
  constexpr const char* copying = "starpu_interface_copy";
  std::vector<std::byte> staged(from_node != STARPU_MAIN_RAM && to_node != STARPU_MAIN_RAM ? bytes : 0);
  const std::span host(from_node == STARPU_MAIN_RAM ? pointer_from<std::byte>(from + from_offset)
                       : to_node == STARPU_MAIN_RAM ? pointer_from<std::byte>(to + to_offset)
                                                    : staged.data(),
                       bytes);
  try {
    if (from_node != STARPU_MAIN_RAM)
      disk_at(from_node, copying).read(pointer_from<void>(from), from_offset, host);
    if (to_node != STARPU_MAIN_RAM) disk_at(to_node, copying).write(pointer_from<void>(to), to_offset, host);
  } catch (const std::system_error& problem) {
    refuse(copying, fmt::format("cannot copy {} bytes from memory node {} to memory node {}: {}", bytes,
                                from_node, to_node, problem.what()));
  }
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_disk_register(starpu_disk_ops* operations, void* parameter, starpu_ssize_t size) {
  session& now = current();
  if (operations == nullptr || operations->plug == nullptr || operations->read == nullptr ||
      operations->write == nullptr) {
    refuse(__func__, "the operations must have plug, read and write");
  }
  if (size >= 0 && size < starpu_ssize_t{STARPU_DISK_SIZE_MIN}) {
    sidus::detail::warn(
        fmt::format("{}: a disk needs at least {} bytes, not {}", __func__, STARPU_DISK_SIZE_MIN, size));
    return -EINVAL;
  }
  const int node = plug_disk(now, *operations, parameter, size);
  if (node < 0) return node;
  guarded([&] {
    start_pager(now);
    if (swap_space* swap = all_disks().swap) swap->add(all_disks().of_node[static_cast<std::size_t>(node)]);
    if (now.runtime->values().has_swap_space()) return;
    now.runtime->values().open_swap_space();
    page_earlier_handles(*now.runtime);
  });
  return node;
}

void* starpu_disk_open(unsigned node, void* position, size_t size) {
  const plugged_disk& disk = disk_at(node);
  if (disk.ops.open == nullptr) refuse(__func__, "the disk's operations have no open");
  return disk.ops.open(disk.base, position, size);
}

void starpu_disk_close(unsigned node, void* object, size_t size) {
  const plugged_disk& disk = disk_at(node);
  if (disk.ops.close != nullptr) disk.ops.close(disk.base, object, size);
}
