#pragma once

// Keeps host memory within its budget by moving the buffers that Sidus allocated to a disk and back.
//
// This lies below coherence: a value that is "on the host" may be on the disk, and a paged handle's host
// address means something only while the handle is held. A partitioned handle moves whole. The thread that
// needs room makes it, evicting the buffer that was held longest ago. Whatever may reach the program's own
// functions (allocating, freeing, packing, copying and the disk) is done outside the lock, while the page is
// marked as moving, since those functions may call Sidus.
//
// Only a CPU task waits for room, holding nothing, and only for holds that end by themselves. Anybody else
// goes over the budget, as everybody does when the disk refuses; so nothing deadlocks and no value is lost.

#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <sidus/memory.hpp>

#include "data/host_memory.hpp"
#include "graph/failure.hpp"

namespace sidus::detail {

/// Under the pager's lock. While it is moving, the root's host buffer is the mover's.
struct page {
  int holds = 0;
  bool moving = false;
  /// Parts of the buffer may hold children's values, whatever the root's status says.
  bool partitioned = false;
  /// A copy has filled the buffer since it was last held for writing.
  bool filled = false;
  /// The program wants the buffer to stay in memory.
  bool stays = false;
  /// What the buffer holds or last held is in this slot of the disk, or where `data_interface::swap_out` put
  /// it.
  std::optional<std::uint64_t> slot;
  bool swapped_out = false;
  /// What that takes of the disk's space.
  std::size_t slot_bytes = 0;
  [[nodiscard]] bool is_saved() const { return slot || swapped_out; }
  std::optional<std::list<data*>::iterator> idle_at;
  /// The last request that named it.
  std::uint64_t request = 0;
};

enum class holder : std::uint8_t {
  /// On a CPU worker.
  task,
  /// It ends soon without the program's help, as a device's copy does.
  brief,
  /// A host access or a message.
  lasting,
};

class SIDUS_INTERNAL pager {
 public:
  pager(host_memory& memory, failure_log& failures, std::unique_ptr<disk> backing, std::string directory,
        std::size_t space)
      : memory_(memory),
        failures_(failures),
        disk_(std::move(backing)),
        directory_(std::move(directory)),
        space_(space) {}

  /// Holds all of the paged handles or, throwing `error`, none.
  void hold(std::span<const node_access> accesses, holder who);
  void let_go(std::span<const node_access> accesses, holder who);
  void change_holder(std::span<const node_access> accesses, holder from, holder to);

  /// For a handle that may have had a buffer before it had a page.
  void enlist(data& root);
  void note_partitioned(data& root);
  void note_filled(data& root);
  /// What the disk has of the handle will not be read.
  void outdate(data& root);
  /// Makes the handle the next to be evicted.
  void demote(data& root);
  void keep_in_memory(data& root, bool stays);
  /// Saves the value, which the caller may read, and leaves the buffer alone.
  void flush(data& root);
  /// Evicts what it can without waiting, until there is room for a buffer that is not paged.
  void shed(std::size_t bytes);
  /// Evicts the handle unless it is held. Returns whether it has no buffer then.
  [[nodiscard]] bool evict_now(data& root);
  /// Frees the buffer and the slot of a handle whose value nobody will read.
  void forget(data& root);

  [[nodiscard]] bool is_saved(const data& root);
  [[nodiscard]] memory_usage usage();

 private:
  using guard = std::unique_lock<std::mutex>;
  class move;

  void make_room(std::span<const node_access> accesses, holder who, guard& held);
  /// Returns false if the disk refused.
  bool evict(data& root, guard& held);
  bool save(data& root, guard& held);
  // Each of these returns what went wrong, or an empty string.
  [[nodiscard]] std::string swap_out(data& root, guard& held);
  [[nodiscard]] std::string write_slot(data& root, guard& held);
  /// The caller destroys the image, without the lock.
  [[nodiscard]] std::string write_image(data& root, std::unique_ptr<packed_image>& image, guard& held);
  [[nodiscard]] std::string bring_in(data& root, bool loads, guard& held);
  void release(std::span<const node_access> accesses, holder who);
  void list_if_idle(data& root);
  void unlist(page& entry);
  /// Returns the problem if the disk's space does not allow it.
  [[nodiscard]] std::string take_space(page& entry, std::size_t bytes);
  void return_space(page& entry);
  void drop_saved(data& root, guard& held);

  host_memory& memory_;
  failure_log& failures_;
  const std::unique_ptr<disk> disk_;
  const std::string directory_;
  const std::size_t space_;

  std::mutex lock_;
  std::condition_variable changed_;
  /// Roots that have a buffer and no hold, the next to go first.
  std::list<data*> idle_;
  /// Holds and moves that will end by themselves.
  std::size_t passing_ = 0;
  std::uint64_t requests_ = 0;
  std::multimap<std::size_t, std::uint64_t> free_slots_;
  std::uint64_t end_of_slots_ = 0;
  bool has_complained_ = false;
  memory_usage usage_;
};

}  // namespace sidus::detail
