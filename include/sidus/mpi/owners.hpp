#pragma once

// Which rank owns each tile of an array.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <sidus/handle.hpp>

namespace sidus {
namespace detail {

/// The owners of one array's tiles, as one rank knows them. Tiles are numbered with dimension 0 counting
/// fastest.
struct owner_map {
  /// Gives the same answer on every rank, and at any time.
  std::function<int(std::size_t)> owner;
  /// This rank's tiles, in rising order.
  std::vector<std::size_t> own_tiles;
};

}  // namespace detail

namespace mpi {

/// A rule that gives each tile of an array to a rank. In a grid of ranks the last dimension counts fastest,
/// as in `MPI_Cart_create` and in BLACS by default. Without a grid, Sidus chooses one that uses every rank.
class owners {
 public:
  /// A tile's position, which counts tiles along each dimension.
  using position = std::span<const std::size_t>;

  /// Blocks on a grid that Sidus chooses.
  owners() noexcept = default;

  /// Each rank gets one box of neighbouring tiles, which suits stencils. Along a dimension with `n` tiles and
  /// `p` ranks, tile `i` goes to rank `i * p / n`.
  [[nodiscard]] static owners blocked(std::vector<int> grid = {}) {
    return owners({.grid = std::move(grid)});
  }
  /// Along a dimension with `p` ranks, tile `i` goes to rank `i % p`, as in ScaLAPACK.
  [[nodiscard]] static owners block_cyclic(std::vector<int> grid = {}) {
    return owners({.grid = std::move(grid), .is_cyclic = true});
  }
  /// The program's own map, which must give the same answers on every rank for as long as an array uses it.
  /// To find its tiles, a rank asks it once about every tile, unless `mine` lists their positions.
  [[nodiscard]] static owners mapped(std::function<int(position)> owner,
                                     std::optional<std::vector<std::vector<std::size_t>>> mine = {}) {
    return owners({.is_mapped = true, .owner = std::move(owner), .mine = std::move(mine)});
  }

 private:
  friend struct detail::door;
  struct rule {
    std::vector<int> grid{};
    bool is_cyclic = false;
    bool is_mapped = false;
    std::function<int(position)> owner{};
    std::optional<std::vector<std::vector<std::size_t>>> mine{};
    /// The map of another array, which has the same tiles.
    std::shared_ptr<const detail::owner_map> settled{};
  };
  explicit owners(rule chosen) : parts_(std::move(chosen)) {}
  explicit owners(std::shared_ptr<const detail::owner_map> settled) : parts_{.settled = std::move(settled)} {}

  rule parts_{};
};

}  // namespace mpi
}  // namespace sidus
