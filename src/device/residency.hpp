#pragma once

// The replicas on one device, within its budget.
//
// One task at a time reserves, and it gets all of its buffers before any is used, so reservations cannot
// deadlock. Under pressure the replicas are ranked by their next use among the submitted tasks, and the
// eighth of the memory that is needed last is condemned: written back at once if it is dirty, and freed when
// the room is wanted. A use pardons a replica. Only those that no stream is using are freed, so a fresh
// buffer needs no ordering.
//
// All of it runs on the device's thread, but for `drop` and `usage`. The lock keeps the handles of the listed
// replicas alive. It is dropped around the calls that reach the program's functions, which may end other
// handles; the one that such a call is about is then kept alive as `called_`.

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include <sidus/memory.hpp>

#include "data/buffer_pool.hpp"
#include "data/coherence.hpp"
#include "device/replica_traffic.hpp"
#include "driver/driver.hpp"
#include "trace/recorder.hpp"

namespace sidus::detail {

class SIDUS_INTERNAL residency {
 public:
  residency(accelerator& device, memory_id memory, memory_budget budget, coherence& values, recorder* trace);
  /// Comes before the first reservation.
  void work_with(replica_traffic& copies) { traffic_ = &copies; }

  enum class outcome : std::uint8_t {
    granted,
    /// Work or copies under way will make room. Ask again, for the same task.
    later,
    /// The device refuses the memory, though all that could go has gone.
    refused,
  };
  [[nodiscard]] outcome reserve(node& task);
  /// A replica for a prefetch, in room that is free or that nothing wants before `needed`; with no turn, that
  /// nothing wants at all. Null if there is none.
  [[nodiscard]] replica* reserve_spare(data& target, std::optional<turn> needed);

  /// Whether this many more bytes would leave the device far from having to evict.
  [[nodiscard]] bool has_ample_room_for(std::size_t bytes) const;

  [[nodiscard]] replica* replica_of(const data& target) const { return target.replicas[slot_].get(); }
  /// For an access of a task that has been granted its memory.
  [[nodiscard]] replica& replica_of(node_access access) const { return *replica_of(data_of(access)); }
  void drop(data& target);

  /// Changes a budget that the user did not set. Any thread may call it.
  void set_aim(std::size_t bytes) {
    aim_.store(bytes, std::memory_order_relaxed);
    buffers_.set_limit(bytes);
  }
  [[nodiscard]] footprint room() const { return {budget_.most, device_.info.largest_buffer}; }
  [[nodiscard]] memory_usage usage() const;
  [[nodiscard]] buffer_pool& buffers() { return buffers_; }

 private:
  struct candidate {
    /// Null once it is freed.
    replica* copy;
    std::optional<turn> next;
    /// Among those with no next use, the lowest goes first.
    std::uint64_t merit;
  };

  /// Calls a function about a handle without the lock, which the device's thread holds.
  template <class Call>
  auto unlocked(data& target, Call call);
  [[nodiscard]] outcome place(data& target);
  [[nodiscard]] outcome start_afresh(node& task);
  /// Condemns at least `bytes` if it can. Returns whether there was anything to condemn.
  bool rank(std::size_t bytes);
  void rank_if_due(std::size_t bytes);
  /// Frees the first of the condemned that can go and that `may_go`. Refused if none ever will.
  template <class Filter>
  [[nodiscard]] outcome evict_one(Filter may_go, bool needed);
  [[nodiscard]] outcome evict(replica& copy, bool may_drop, bool needed = true);
  /// Returns false if the handle needs a buffer and has been given none.
  bool add(data& target, void* buffer);
  bool add_from_pool(data& target);
  /// If the handle's interface manages devices, its buffer is left to the caller to free.
  void remove(replica& copy);
  void free_buffer(data& target, void* buffer);

  accelerator& device_;
  const memory_id memory_;
  const std::size_t slot_;
  const memory_budget budget_;
  std::atomic<std::size_t> aim_{budget_.aim};
  coherence& values_;
  recorder* const trace_;
  replica_traffic* traffic_ = nullptr;
  buffer_pool buffers_;

  /// Counts reservations. A replica whose last use is now is not evicted.
  std::uint64_t now_ = 0;
  std::uint64_t ranked_at_ = 0;
  std::atomic<std::uint64_t> evictions_{0};

  std::mutex lock_;
  const data* called_ = nullptr;
  std::condition_variable call_ended_;
  std::uint64_t drops_begun_ = 0;
  std::uint64_t drops_ended_ = 0;
  std::vector<replica*> residents_;
  std::vector<candidate> condemned_;
  /// Those before it are freed or pardoned.
  std::size_t first_condemned_ = 0;
};

}  // namespace sidus::detail
