#pragma once

// Distributed arrays with ghost cells, and loops over them.

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <optional>
#include <source_location>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <sidus/detail/array_core.hpp>
#include <sidus/for_each.hpp>
#include <sidus/mpi.hpp>
#include <sidus/mpi/owners.hpp>

namespace sidus {
namespace detail {

[[noreturn]] SIDUS_API void refuse_empty_array(std::source_location where);

template <class Array>
struct ghosted_array {
  array_core* core;
};

}  // namespace detail

namespace mpi {

/// One value for all the dimensions, or one for each: `1` or `{1, 0, 2}`.
template <class Value, std::size_t Rank>
struct per_dimension : std::array<Value, Rank> {
  per_dimension(Value all) : std::array<Value, Rank>() { this->fill(all); }
  template <std::convertible_to<Value>... Each>
    requires(sizeof...(Each) == Rank && Rank > 1)
  per_dimension(Each... each) : std::array<Value, Rank>{static_cast<Value>(each)...} {}
};

/// The cells around a tile that a loop may read.
template <class T, std::size_t Rank>
struct ghost_cells {
  /// How many lie on each side. It may be more than a tile has.
  per_dimension<std::size_t, Rank> width = 0;
  per_dimension<boundary, Rank> beyond = boundary::periodic;
  /// Whether a body may step along several dimensions at once.
  bool corners = false;
  /// For `boundary::constant`.
  T value{};
};

/// What an array has beside its extents and its tiles.
template <class T, std::size_t Rank>
struct array_options {
  ghost_cells<T, Rank> ghosts{};
  mpi::owners owners{};
  /// The program's memory for this rank's tiles, which holds their first value, under the rules of a `handle`
  /// that borrows. Along each dimension it has the tiles that the rank owns, in order and without gaps. That
  /// is ScaLAPACK's local array, or the rank's block.
  std::optional<view<T, Rank>> storage{};
};

/// An array in tiles, which the ranks of a cluster share. Dimension 0 is contiguous, and the last tile along
/// a dimension may be smaller. Every rank creates the same arrays in the same order, which sends nothing.
/// Unless it borrows memory, an array has no value until something writes it, and destroying it never waits.
template <class T, std::size_t Rank>
class array {
  static_assert(Rank >= 1 && Rank <= detail::max_rank, "sidus: an array has 1 to 8 dimensions");
  static_assert(!std::is_const_v<T>, "sidus: an array's tiles receive copies, so cannot be const");

 public:
  /// A tile's position, which counts tiles along each dimension.
  using position = std::array<std::size_t, Rank>;

  array() = default;
  array(cluster& world, const label& name, const per_dimension<std::size_t, Rank>& extents,
        const per_dimension<std::size_t, Rank>& tile, const array_options<T, Rank>& options = {})
      : state_(detail::create_array(detail::door::state(world), name, describe(extents, tile, options.ghosts),
                                    options.owners, describe(options.storage))) {}
  /// Has the extents, the tiles, the ghosts and the owners of another array, and memory of its own.
  array(cluster& world, const label& name, const array& like)
      : state_(detail::create_array_like(detail::door::state(world), name, like.core(name.where))) {}
  array(array&&) noexcept = default;
  array& operator=(array&&) noexcept = default;
  ~array() = default;

  [[nodiscard]] std::string_view name() const { return core({}).name(); }
  [[nodiscard]] std::size_t extent(std::size_t dimension) const {
    return dimension < Rank ? core({}).description().extents[dimension] : 0;
  }
  /// How many tiles lie along a dimension.
  [[nodiscard]] std::size_t tiles(std::size_t dimension) const {
    return dimension < Rank ? core({}).tile_counts()[dimension] : 0;
  }
  /// For `read`, in a loop whose body looks at a cell's neighbours.
  [[nodiscard]] detail::ghosted_array<array> with_ghosts() const { return {state_.get()}; }

  /// A tile's own cells, for `cluster::submit`. It is valid while the array lives.
  distributed_ref<T, Rank> tile(const position& at,
                                std::source_location where = std::source_location::current()) const {
    return detail::door::make<distributed_ref<T, Rank>>(
        core(where).tile(core(where).tile_number(at, where), where));
  }
  [[nodiscard]] int owner(const position& at,
                          std::source_location where = std::source_location::current()) const {
    return core(where).owner(core(where).tile_number(at, where));
  }
  /// Gives the tiles new owners. Every rank calls it, in its place among the tasks, and it never waits. An
  /// array that borrows memory cannot move.
  void redistribute(const mpi::owners& to, std::source_location where = std::source_location::current()) {
    detail::redistribute_array(core(where), to, where);
  }

 private:
  friend struct detail::door;

  [[nodiscard]] detail::array_core& core(std::source_location where) const {
    if (!state_) detail::refuse_empty_array(where);
    return *state_;
  }
  static detail::array_description describe(const position& extents, const position& tile,
                                            const ghost_cells<T, Rank>& ghosts) {
    detail::array_description made{detail::element_bytes<T>(), detail::class_of_element<T>(), Rank};
    std::ranges::copy(extents, made.extents.begin());
    std::ranges::copy(tile, made.tile.begin());
    std::ranges::copy(ghosts.width, made.ghosts.widths.begin());
    std::ranges::copy(ghosts.beyond, made.ghosts.boundaries.begin());
    made.ghosts.corners = ghosts.corners;
    const auto value = std::as_bytes(std::span(&ghosts.value, 1));
    made.ghosts.value.assign(value.begin(), value.end());
    return made;
  }
  static std::optional<detail::borrowed_storage> describe(const std::optional<view<T, Rank>>& storage) {
    if (!storage) return std::nullopt;
    detail::borrowed_storage made{storage->data()};
    for (std::size_t d = 0; d != Rank; ++d) {
      made.extents[d] = storage->extent(d);
      made.strides[d] = storage->stride(d);
    }
    return made;
  }

  detail::array_pointer state_;
};

}  // namespace mpi

/// The modes of an array, for `for_each` and `for_each_tile`. `write` sets every cell.
template <class T, std::size_t Rank>
[[nodiscard]] detail::array_access<const T, Rank, detail::mode::read, false> read(
    const mpi::array<T, Rank>& data) {
  return {detail::door::inside(data)};
}
template <class T, std::size_t Rank>
[[nodiscard]] detail::array_access<const T, Rank, detail::mode::read, true> read(
    detail::ghosted_array<mpi::array<T, Rank>> data) {
  return {data.core};
}
template <class T, std::size_t Rank>
[[nodiscard]] detail::array_access<T, Rank, detail::mode::write, false> write(
    const mpi::array<T, Rank>& data) {
  return {detail::door::inside(data)};
}
template <class T, std::size_t Rank>
[[nodiscard]] detail::array_access<T, Rank, detail::mode::read_write, false> read_write(
    const mpi::array<T, Rank>& data) {
  return {detail::door::inside(data)};
}

// A call without a namespace looks in that of its argument.
namespace mpi {
using sidus::read;
using sidus::read_write;
using sidus::reduce;
using sidus::write;
}  // namespace mpi

inline namespace SIDUS_DETAIL_COMPILER {

/// As `for_each` on a runtime, over the cells of arrays that have the same extents, tiles and owners. Every
/// rank calls it, submits tasks for its own tiles, and does not wait. Stale ghost cells are refreshed first.
///
/// It may also read distributed handles, which every rank then gets, and reduce into them. If the body was
/// compiled for CUDA and the rank has a device, the loop runs there.
template <class... Parts>
void for_each(mpi::cluster& world, const label& name, const Parts&... parts) {
  detail::erase_loop<true>(
      [&](const detail::loop_request& wanted) {
        detail::submit_array_loop(*detail::door::inside(world), wanted);
      },
      name, parts...);
}

}  // namespace SIDUS_DETAIL_COMPILER

/// For kernels of the program's own. `parts` are accesses to arrays, optionally `on_worker` or `in_group` for
/// the copying of ghosts, and last a function. Every rank calls it. The function gets the `box` of each of
/// the rank's tiles, and then an access to that tile for each array, to give to `cluster::submit`. Reading
/// `with_ghosts()` gives a copy of the tile that is larger by the ghosts' width on every side.
template <class... Parts>
void for_each_tile(mpi::cluster& world, const label& name, const Parts&... parts) {
  const auto accesses = std::tuple_cat(detail::keep_if<detail::is_array_access<Parts>>(parts)...);
  const auto& visit = std::get<sizeof...(Parts) - 1>(std::tie(parts...));
  detail::loop_request wanted{name, {}};
  (detail::note_loop_option(parts, wanted), ...);
  std::apply(
      [&]<class First, class... Others>(const First& first, const Others&... others) {
        const detail::loop_use uses[] = {first.erased(), others.erased()...};
        const auto visit_tile = [&](const detail::tile_box& tile, std::span<detail::data* const> handles) {
          box<First::rank> own{};
          for (std::size_t d = 0; d != First::rank; ++d) {
            own.first[d] = static_cast<std::ptrdiff_t>(tile.first[d]);
            own.last[d] = static_cast<std::ptrdiff_t>(tile.first[d] + tile.extents[d]);
          }
          auto next = handles.begin();
          std::apply(visit,
                     std::tuple{own, typename First::to_tile{*next++}, typename Others::to_tile{*next++}...});
        };
        detail::visit_array_tiles(*detail::door::inside(world), name, uses, wanted.workers, visit_tile);
      },
      accesses);
}

}  // namespace sidus
