#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <source_location>
#include <utility>
#include <vector>

#include <sidus/detail/export.hpp>
#include <sidus/handle.hpp>

namespace sidus {
namespace detail {

struct cut {
  std::size_t dimension;
  /// Either a number of nearly equal pieces, or the length of each.
  bool listed;
  std::size_t count;
  std::vector<std::size_t> lengths;
};

class partition_state;
struct SIDUS_API partition_releaser {
  void operator()(partition_state* state) const noexcept;
};

struct partition_parts {
  std::vector<data_pointer> children;
  std::unique_ptr<partition_state, partition_releaser> state;
};

SIDUS_API std::size_t piece_count(const partition_state* state, std::size_t dimension) noexcept;
SIDUS_API std::size_t piece_start(const partition_state* state, std::size_t dimension, std::size_t piece,
                                  std::source_location where);
/// Throws unless the indices name a child. With no `column`, `row` counts through all of them.
SIDUS_API std::size_t child_index(const partition_state* state, std::size_t row, const std::size_t* column,
                                  std::source_location where);

}  // namespace detail

/// How to cut a handle. Where `n` pieces cannot be equal, the first ones get one element more.
class split {
 public:
  /// So many pieces along dimension 0, so many along dimension 1, and so on.
  template <std::integral... Counts>
  [[nodiscard]] static split blocks(Counts... counts) {
    split made;
    (made.parts_.push_back({made.parts_.size(), false, static_cast<std::size_t>(counts), {}}), ...);
    return made;
  }
  /// Bands of whole rows, or of whole columns.
  [[nodiscard]] static split rows(std::size_t count) { return split({0, false, count, {}}); }
  [[nodiscard]] static split columns(std::size_t count) { return split({1, false, count, {}}); }
  /// Pieces of these lengths, which add up to the extent.
  [[nodiscard]] static split list(std::vector<std::size_t> lengths, std::size_t dimension = 0) {
    const std::size_t count = lengths.size();
    return split({dimension, true, count, std::move(lengths)});
  }

  /// Both cuts at once, along different dimensions.
  [[nodiscard]] friend split operator*(split left, const split& right) {
    left.parts_.insert(left.parts_.end(), right.parts_.begin(), right.parts_.end());
    return left;
  }

 private:
  friend struct detail::door;
  split() = default;
  explicit split(detail::cut only) { parts_.push_back(std::move(only)); }

  std::vector<detail::cut> parts_;
};

/// One view of a handle as children that do not overlap, with dimension 0 counting fastest. `Child` is a
/// `handle`, or a `distributed` one.
///
/// Tasks may name the parent, or children of any of its partitions, at any time: the result is that of one
/// array used in the order of submission. One task may name overlapping handles only to read them. Neither
/// making a partition nor destroying it waits. Once the parent has ended, using a child is an error.
template <class Child>
class partitioned {
 public:
  partitioned() = default;
  partitioned(partitioned&&) noexcept = default;
  partitioned& operator=(partitioned&& other) noexcept {
    state_ = std::move(other.state_);
    children_ = std::move(other.children_);
    return *this;
  }
  ~partitioned() = default;

  [[nodiscard]] std::size_t size() const noexcept { return children_.size(); }
  [[nodiscard]] std::size_t pieces(std::size_t dimension) const noexcept {
    return detail::piece_count(state_.get(), dimension);
  }
  /// Where in the parent a piece along that dimension begins.
  [[nodiscard]] std::size_t start(std::size_t piece, std::size_t dimension = 0,
                                  std::source_location where = std::source_location::current()) const {
    return detail::piece_start(state_.get(), dimension, piece, where);
  }

  const Child& operator[](std::size_t index) const {
    return children_[detail::child_index(state_.get(), index, nullptr, {})];
  }
  const Child& operator()(std::size_t row, std::size_t column,
                          std::source_location where = std::source_location::current()) const {
    return children_[detail::child_index(state_.get(), row, &column, where)];
  }
  [[nodiscard]] auto begin() const { return children_.begin(); }
  [[nodiscard]] auto end() const { return children_.end(); }

 private:
  friend struct detail::door;
  explicit partitioned(detail::partition_parts&& made) {
    children_.reserve(made.children.size());
    for (detail::data_pointer& each : made.children)
      children_.push_back(detail::door::make<Child>(std::move(each)));
    state_ = std::move(made.state);
  }

  std::vector<Child> children_;
  /// Ends before the children.
  std::unique_ptr<detail::partition_state, detail::partition_releaser> state_;
};

}  // namespace sidus
