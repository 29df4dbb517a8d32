#pragma once

#include <cstddef>
#include <memory_resource>
#include <new>
#include <utility>

namespace sidus::detail {

/// Memory for the nodes of one thread's hash tables, which come and go with every message. It keeps what it
/// has had until it ends.
class block_pool final : public std::pmr::memory_resource {
 private:
  static constexpr std::size_t block_bytes = 64;
  struct free_block {
    free_block* next;
  };

  static bool fits(std::size_t bytes, std::size_t alignment) {
    return bytes <= block_bytes && alignment <= block_bytes;
  }
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    if (!fits(bytes, alignment)) return std::pmr::new_delete_resource()->allocate(bytes, alignment);
    return free_ != nullptr ? std::exchange(free_, free_->next) : fresh_.allocate(block_bytes, block_bytes);
  }
  void do_deallocate(void* block, std::size_t bytes, std::size_t alignment) override {
    if (!fits(bytes, alignment)) return std::pmr::new_delete_resource()->deallocate(block, bytes, alignment);
    free_ = new (block) free_block{free_};
  }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }

  free_block* free_ = nullptr;
  std::pmr::monotonic_buffer_resource fresh_{std::pmr::new_delete_resource()};
};

}  // namespace sidus::detail
