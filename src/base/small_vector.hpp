#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

namespace sidus::detail {

/// A list of plain items, which allocates only when it has more than `Few`.
template <class Item, std::size_t Few>
class small_vector {
  static_assert(std::is_trivially_copyable_v<Item> && std::is_trivially_destructible_v<Item>);

 public:
  small_vector() : count_(0) {}
  /// The items have no values until they are assigned.
  explicit small_vector(std::size_t count) : count_(count) {
    if (count > Few) many_.resize(count);
  }

  void push_back(Item item) {
    if (count_ < Few) [[likely]] {
      few()[count_] = item;
    } else {
      spill(item);
    }
    ++count_;
  }

  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] Item* data() { return count_ > Few ? many_.data() : few(); }
  [[nodiscard]] Item& operator[](std::size_t index) { return data()[index]; }
  [[nodiscard]] std::span<Item> all() { return {data(), count_}; }
  [[nodiscard]] std::span<const Item> all() const { return const_cast<small_vector&>(*this).all(); }

 private:
  [[nodiscard]] Item* few() { return reinterpret_cast<Item*>(few_); }
  [[gnu::noinline]] void spill(Item item) {
    if (many_.empty()) many_.assign(few(), few() + Few);
    many_.push_back(item);
  }

  std::size_t count_;
  /// These are bytes, so that the items' default values cost nothing.
  alignas(Item) std::byte few_[sizeof(Item[Few])];
  std::vector<Item> many_;
};

}  // namespace sidus::detail
