#pragma once

// Where the children of a view lie in their parent, if they are the cells of a grid that covers it. A device
// can then copy between the parent's replica and theirs, or from them straight to another view's.

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "data/data.hpp"
#include "driver/driver.hpp"

namespace sidus::detail {

class SIDUS_INTERNAL tiling {
 public:
  /// Null if the children are no arrays, overlap, or leave a part of the parent out. Empty ones do no harm.
  [[nodiscard]] static std::shared_ptr<const tiling> of(const data& parent, std::span<data* const> children);
  /// The parent itself, as the only child.
  [[nodiscard]] tiling whole() const;

  [[nodiscard]] std::size_t child_count() const { return child_count_; }
  /// In how many boxes its cells meet those of another tiling of the same parent.
  [[nodiscard]] std::size_t overlap_count(const tiling& other) const;
  /// The copies that fill the packed children of `to` from those of this. Each list has a binding for each
  /// child.
  [[nodiscard]] std::vector<box_copy> copies_to(const tiling& to, const binding* const* sources,
                                                const binding* const* targets) const;

 private:
  /// Along one dimension, a stretch that lies within one cell of each of two tilings.
  struct stretch {
    std::size_t first;
    std::size_t length;
    std::array<std::size_t, 2> cell;
  };

  [[nodiscard]] std::vector<stretch> stretches(const tiling& other, std::size_t dimension) const;

  std::size_t rank_ = 0;
  std::size_t element_bytes_ = 0;
  std::size_t child_count_ = 0;
  /// For each dimension, where its cells begin, and then its extent. No cell is empty.
  std::array<std::vector<std::size_t>, max_rank> bounds_;
  /// The child in each cell, dimension 0 fastest.
  std::vector<std::size_t> children_;
};

}  // namespace sidus::detail
