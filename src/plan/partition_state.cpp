#include "plan/partition_state.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t child_limit = std::size_t{1} << 24;

std::vector<std::size_t> bounds_of(const cut& wanted, std::size_t extent) {
  std::vector<std::size_t> bounds{0};
  for (std::size_t piece = 0; piece != wanted.count; ++piece) {
    const std::size_t length = wanted.listed
                                   ? wanted.lengths[piece]
                                   : extent / wanted.count + (piece < extent % wanted.count ? 1 : 0);
    if (length > extent - bounds.back()) return {};
    bounds.push_back(bounds.back() + length);
  }
  return bounds.back() == extent ? bounds : std::vector<std::size_t>{};
}

const partition_state& require_state(const partition_state* state, std::source_location where) {
  if (state == nullptr) misuse(where, "the partition is empty or moved-from");
  return *state;
}

void require_piece(const partition_state& state, std::size_t dimension, std::size_t piece,
                   std::source_location where) {
  if (piece < state.pieces(dimension)) return;
  misuse(where,
         fmt::format("the partition of \"{}\" has {} pieces along dimension {}, so there is no piece {}",
                     state.name, state.pieces(dimension), dimension, piece));
}

}  // namespace

partition_state::partition_state(const data& whole, std::span<const cut> cuts, std::source_location where)
    : owner(whole.owner), name(whole.name), rank_(whole.shape.rank()) {
  const auto refuse = [&](std::string_view reason) {
    misuse(where, fmt::format("cannot partition \"{}\": {}", name, reason));
  };
  for (const cut& wanted : cuts) {
    const std::size_t d = wanted.dimension;
    if (d >= rank_) refuse(fmt::format("it has no dimension {}, as they count from 0", d));
    if (!bounds_[d].empty()) refuse(fmt::format("dimension {} is cut twice", d));
    if (wanted.count == 0) refuse(fmt::format("dimension {} is cut into no pieces", d));
    if (wanted.count > child_limit / size_)
      refuse(fmt::format("there may be at most {} children", child_limit));
    size_ *= wanted.count;
    bounds_[d] = bounds_of(wanted, whole.shape.extents()[d]);
    if (bounds_[d].empty())
      refuse(fmt::format("the lengths along dimension {} do not add up to its extent, {}", d,
                         whole.shape.extents()[d]));
  }
  for (std::size_t d = 0; d != rank_; ++d) {
    if (bounds_[d].empty()) bounds_[d] = {0, whole.shape.extents()[d]};
  }
}

box partition_state::in_parent(std::size_t child, box part) const {
  for (std::size_t d = 0; d != rank_; child /= pieces(d++)) {
    part.first[d] += bounds_[d][child % pieces(d)];
    part.last[d] += bounds_[d][child % pieces(d)];
  }
  return part;
}

void partition_state::for_each_overlap(const box& part,
                                       const std::function<void(std::size_t, const box&)>& visit) const {
  box covered;
  const auto descend = [&](const auto& self, std::size_t dimensions, std::size_t child) -> void {
    if (dimensions == 0) return visit(child, covered);
    const std::size_t d = dimensions - 1;
    const std::vector<std::size_t>& bounds = bounds_[d];
    auto piece =
        static_cast<std::size_t>(std::ranges::upper_bound(bounds, part.first[d]) - bounds.begin()) - 1;
    for (; bounds[piece] < part.last[d]; ++piece) {
      covered.first[d] = std::max(part.first[d], bounds[piece]) - bounds[piece];
      covered.last[d] = std::min(part.last[d], bounds[piece + 1]) - bounds[piece];
      if (covered.first[d] != covered.last[d]) self(self, d, child * pieces(d) + piece);
    }
  };
  descend(descend, rank_, 0);
}

std::unique_ptr<data> partition_state::make_child(data& whole, std::size_t index, bool aliases,
                                                  std::source_location where) const {
  const std::string text = fmt::format("{}[{}]", name, index);
  std::array<std::size_t, max_rank> extents{};
  std::size_t first = 0;
  bool empty = false;
  for (std::size_t d = 0; d != rank_; index /= pieces(d++)) {
    const std::size_t piece = index % pieces(d);
    extents[d] = bounds_[d][piece + 1] - bounds_[d][piece];
    first += bounds_[d][piece] * whole.shape.strides()[d];
    empty = empty || extents[d] == 0;
  }
  const layout shape(whole.shape.element_bytes(), {extents.data(), rank_},
                     {whole.shape.strides(), aliases ? rank_ : 0});
  auto child = std::make_unique<data>(owner, label(text, where), shape, nullptr);
  if (aliases) {
    child->root = whole.root;
    child->updated_by_waits = whole.updated_by_waits && whole.home == memory_id::host;
    child->offset = empty ? 0 : whole.offset + first * shape.element_bytes();
  }
  return child;
}

std::size_t piece_count(const partition_state* state, std::size_t dimension) noexcept {
  return state != nullptr ? state->pieces(dimension) : 0;
}

std::size_t piece_start(const partition_state* state, std::size_t dimension, std::size_t piece,
                        std::source_location where) {
  require_piece(require_state(state, where), dimension, piece, where);
  return state->start(dimension, piece);
}

std::size_t child_index(const partition_state* state, std::size_t row, const std::size_t* column,
                        std::source_location where) {
  const partition_state& view = require_state(state, where);
  if (column == nullptr) {
    if (row < view.size()) return row;
    misuse(where, fmt::format("the partition of \"{}\" has {} children, so there is no child {}", view.name,
                              view.size(), row));
  }
  require_piece(view, 0, row, where);
  require_piece(view, 1, *column, where);
  return row + *column * view.pieces(0);
}

}  // namespace sidus::detail
