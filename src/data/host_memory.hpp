#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>

#include <sidus/memory.hpp>

#include "data/buffer_pool.hpp"
#include "data/data.hpp"
#include "data/pinned_blocks.hpp"
#include "driver/driver.hpp"
#include "trace/recorder.hpp"

namespace sidus::detail {

struct memory_budget {
  /// Eviction keeps the memory within this.
  std::size_t aim;
  /// What is allowed when eviction cannot help. A budget that the user set is both.
  std::size_t most;
};

/// The host buffers that Sidus allocates, and their budget. One thread at a time works on a handle.
class SIDUS_INTERNAL host_memory {
 public:
  host_memory(device& host, memory_budget budget, recorder* trace = nullptr)
      : host_(host), most_(budget.most), aim_(budget.aim), trace_(trace) {}

  /// Makes the buffers pinned, up to a limit. Comes before the first.
  void pin_with(accelerator& pinner, std::size_t limit_bytes);
  /// From now on, the arrays of a C program get their buffers from its allocator.
  void use_own_allocator() { has_own_allocator_ = true; }
  [[nodiscard]] bool has_own_allocator() const { return has_own_allocator_; }
  /// Whether allocating or freeing the root's buffer may reach a function of the program's.
  [[nodiscard]] bool calls_program(const data& root) const {
    return !root.is_array || (has_own_allocator_ && root.description);
  }
  /// What the program allocates for itself, outside the budget.
  [[nodiscard]] const std::shared_ptr<pinned_blocks>& programs_blocks() const { return programs_blocks_; }
  /// Frees the pinned memory, and unpins the program's. No handle has a buffer any more.
  void stop() {
    pinned_.reset();
    programs_blocks_->stop();
  }

  /// Charges and allocates a root's buffer, unless it has one. Returns false if there is no room.
  [[nodiscard]] bool provide(data& root);
  /// The two halves of that, without regard to the budget. Charging again follows an object's new size.
  void charge(data& root);
  [[nodiscard]] bool allocate(data& root);
  void free(data& root);

  /// For interfaces: the buffer of an array, which is not empty, from Sidus's own allocators. Null if there
  /// is no room.
  [[nodiscard]] void* allocate_array(data& root);
  void free_array(data& root, void* buffer);

  /// For memory that is no handle's.
  void charge(std::size_t bytes) {
    note_peak(used_ += bytes);
    trace_change(bytes);
  }
  void refund(std::size_t bytes) {
    used_ -= bytes;
    trace_change(-bytes);
  }

  /// The same for what a C program counts against the budget itself, which tasks cannot have.
  void charge_program(std::size_t bytes) {
    program_bytes_ += bytes;
    charge(bytes);
  }
  void refund_program(std::size_t bytes) {
    refund(bytes);
    program_bytes_ -= bytes;
  }
  /// The same for a message that has come before its receive. It is never the reason that a task fails.
  void charge_early(std::size_t bytes) {
    early_bytes_ += bytes;
    note_peak(used_.load());
    trace_change(bytes);
  }
  void refund_early(std::size_t bytes) {
    early_bytes_ -= bytes;
    trace_change(-bytes);
  }
  [[nodiscard]] std::size_t program_bytes() const { return program_bytes_.load(); }
  [[nodiscard]] std::size_t early_bytes() const { return early_bytes_.load(); }
  /// Whether the budget allows a buffer of this size now.
  [[nodiscard]] bool can_provide(std::size_t bytes) const { return allows(used_.load(), bytes); }

  [[nodiscard]] memory_budget budget() const { return {aim_.load(std::memory_order_relaxed), most_}; }
  /// Changes a budget that the user did not set. Any thread may call it.
  void set_aim(std::size_t bytes) { aim_.store(bytes, std::memory_order_relaxed); }
  [[nodiscard]] recorder* trace() const { return trace_; }
  [[nodiscard]] bool is_strict() const { return budget().most == budget().aim; }
  [[nodiscard]] bool is_within_aim(std::size_t more_bytes) const {
    return all_used() + more_bytes <= budget().aim;
  }
  [[nodiscard]] std::string no_room(const data& target) const;
  [[nodiscard]] memory_usage usage() const { return {"host", budget().aim, all_used(), peak_.load()}; }

 private:
  [[nodiscard]] bool allows(std::size_t used, std::size_t more_bytes) const;
  [[nodiscard]] std::size_t all_used() const { return used_.load() + early_bytes_.load(); }
  /// Given a value of `used_`.
  void note_peak(std::size_t used);
  /// A refund wraps around.
  void trace_change(std::size_t bytes) {
    if (trace_ != nullptr) trace_->charged(memory_id::host, bytes);
  }

  device& host_;
  const std::size_t most_;
  std::atomic<std::size_t> aim_;
  recorder* const trace_;
  std::unique_ptr<buffer_pool> pinned_;
  const std::shared_ptr<pinned_blocks> programs_blocks_ = std::make_shared<pinned_blocks>();
  std::atomic<bool> has_own_allocator_{false};
  /// Without `early_bytes_`, so that one load tells whether a buffer fits.
  alignas(cache_line) std::atomic<std::size_t> used_{0};
  std::atomic<std::size_t> peak_{0};
  std::atomic<std::size_t> program_bytes_{0};
  std::atomic<std::size_t> early_bytes_{0};
};

}  // namespace sidus::detail
