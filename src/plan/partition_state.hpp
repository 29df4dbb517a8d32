#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <source_location>
#include <span>
#include <vector>

#include <sidus/partition.hpp>

#include "data/data.hpp"

namespace sidus::detail {

class tiling;

/// The elements from `first` up to, but without, `last`.
struct box {
  std::array<std::size_t, max_rank> first{};
  std::array<std::size_t, max_rank> last{};
};

/// The geometry of one view of a handle, and its standing with the planner.
class SIDUS_INTERNAL partition_state {
 public:
  /// Throws `error` for cuts that do not suit the handle.
  partition_state(const data& whole, std::span<const cut> cuts, std::source_location where);

  /// A view whose children the caller makes. Nothing is known of where they lie.
  explicit partition_state(const data& whole) : owner(whole.owner), name(whole.name), rank_(0) {}
  [[nodiscard]] bool is_opaque() const { return rank_ == 0; }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t pieces(std::size_t dimension) const {
    return dimension < rank_ ? bounds_[dimension].size() - 1 : 1;
  }
  [[nodiscard]] std::size_t start(std::size_t dimension, std::size_t piece) const {
    return dimension < rank_ ? bounds_[dimension][piece] : 0;
  }
  /// A part of a child, in the parent's coordinates.
  [[nodiscard]] box in_parent(std::size_t child, box part) const;
  /// Calls `visit` with each child that a part of the parent reaches, and what it covers in the child's
  /// coordinates.
  void for_each_overlap(const box& part, const std::function<void(std::size_t, const box&)>& visit) const;

  /// Makes a child. One that `aliases` lies in the parent's host buffer; any other is a handle of its own.
  [[nodiscard]] std::unique_ptr<data> make_child(data& whole, std::size_t index, bool aliases,
                                                 std::source_location where) const;

  const std::shared_ptr<engine> owner;
  const std::string name;
  /// Unique in the process, and never 0.
  const std::uint64_t serial = ++last_serial;

  /// The serial of the body that made it for its children, or 0. The planner knows nothing of such a view,
  /// and refuses its pieces.
  std::uint64_t body = 0;

  // Under the planner's lock.
  enum class standing : std::uint8_t { closed, reading, writing };
  standing state = standing::closed;
  /// Null once the view is retired, or if its children are handles of their own.
  data* parent = nullptr;
  std::vector<data*> children;
  /// Null unless devices can copy its regions.
  std::shared_ptr<const tiling> tiles;
  std::size_t index_in_views = 0;
  std::size_t index_in_open_views = 0;

 private:
  static inline std::atomic<std::uint64_t> last_serial{0};

  std::size_t rank_;
  std::size_t size_ = 1;
  /// For each dimension, where its pieces begin, and then its extent.
  std::array<std::vector<std::size_t>, max_rank> bounds_;
};

}  // namespace sidus::detail
