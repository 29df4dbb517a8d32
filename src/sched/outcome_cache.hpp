#pragma once

#include <cstddef>
#include <new>
#include <utility>

namespace sidus::detail {

/// Keeps a few freed blocks for one thread's next futures, since `malloc` would be a quarter of a call's
/// cost.
class outcome_cache {
 public:
  static constexpr std::size_t block_bytes = 256;

  outcome_cache() = default;
  ~outcome_cache() {
    while (first_ != nullptr) ::operator delete(take());
  }
  outcome_cache(const outcome_cache&) = delete;
  outcome_cache& operator=(const outcome_cache&) = delete;

  [[nodiscard]] void* take() {
    if (first_ == nullptr) return ::operator new(block_bytes);
    --count_;
    return std::exchange(first_, first_->next);
  }
  /// Any thread's `take`, or `operator new`, may have made the block.
  void give(void* block) noexcept {
    if (count_ == most_blocks) return ::operator delete(block);
    ++count_;
    first_ = new (block) free_block{first_};
  }

 private:
  struct free_block {
    free_block* next;
  };
  static constexpr unsigned most_blocks = 256;

  free_block* first_ = nullptr;
  unsigned count_ = 0;
};

}  // namespace sidus::detail
