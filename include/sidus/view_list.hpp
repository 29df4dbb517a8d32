#pragma once

#include <cstddef>
#include <iterator>
#include <type_traits>

#include <sidus/handle.hpp>
#include <sidus/view.hpp>

namespace sidus {

/// What a body gets for a list of handles: their views, in order. The list is valid until the body returns,
/// and each view until the task ends.
template <class View>
class view_list {
 public:
  class iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using value_type = View;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = View;

    iterator() = default;
    View operator*() const { return View(**at_); }
    iterator& operator++() {
      ++at_;
      return *this;
    }
    iterator operator++(int) { return iterator(at_++); }
    bool operator==(const iterator&) const = default;

   private:
    friend class view_list;
    explicit iterator(const detail::binding* const* at) : at_(at) {}

    const detail::binding* const* at_ = nullptr;
  };

  /// To a list of the same views by another name, or of const ones.
  template <class Other>
    requires std::is_convertible_v<Other, View>
  view_list(const view_list<Other>& other) : view_list(other.bindings_, other.size_) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  View operator[](std::size_t index) const { return View(*bindings_[index]); }
  [[nodiscard]] iterator begin() const { return iterator(bindings_); }
  [[nodiscard]] iterator end() const { return iterator(bindings_ + size_); }

 private:
  friend struct detail::door;
  template <class Other>
  friend class view_list;
  view_list(const detail::binding* const* bindings, std::size_t size) : bindings_(bindings), size_(size) {}

  const detail::binding* const* bindings_;
  std::size_t size_;
};

}  // namespace sidus
