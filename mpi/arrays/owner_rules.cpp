#include "arrays/owner_rules.hpp"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <tuple>

#include "distribution/owner_map.hpp"

namespace sidus::detail {
namespace {

/// Each costs about a kilobyte.
constexpr std::size_t most_tiles_on_rank = std::size_t{1} << 24;

void require_few_tiles(std::size_t on_rank) {
  if (on_rank > most_tiles_on_rank) throw std::invalid_argument("a rank would have more than 2^24 tiles");
}

/// Each prime factor, the largest first, cuts the dimension that leaves the busiest rank the fewest tiles. Of
/// those it takes the longest, and then the last, whose faces are contiguous.
std::vector<int> choose_grid(const array_geometry& tiles, int ranks) {
  std::vector<int> factors;
  for (int factor = 2; ranks != 1; ++factor) {
    if (factor > ranks / factor) factor = ranks;
    for (; ranks % factor == 0; ranks /= factor) factors.push_back(factor);
  }
  std::vector<int> grid(tiles.rank(), 1);
  for (auto factor = factors.rbegin(); factor != factors.rend(); ++factor) {
    const auto merit = [&](std::size_t d) {
      const auto most_with = [&](int along) {
        const std::size_t most =
            (std::max<std::size_t>(tiles.counts()[d], 1) - 1) / static_cast<std::size_t>(along) + 1;
        return static_cast<double>(most);
      };
      return std::tuple(most_with(grid[d]) / most_with(grid[d] * *factor),
                        tiles.description().extents[d] / static_cast<std::size_t>(grid[d]), d);
    };
    std::size_t best = 0;
    for (std::size_t d = 1; d != grid.size(); ++d) best = merit(d) > merit(best) ? d : best;
    grid[best] *= *factor;
  }
  return grid;
}

owner_map deal_to_grid(const std::vector<int>& grid, bool in_blocks, const array_geometry& tiles, int me,
                       int ranks) {
  if (grid.size() != tiles.rank())
    throw std::invalid_argument(
        fmt::format("it has {} dimensions, but its grid has {}", tiles.rank(), grid.size()));
  std::vector<axis_distribution> axes;
  int used = 1;
  std::size_t most = 1;
  for (std::size_t d = 0; d != grid.size(); ++d) {
    if (grid[d] < 1 || grid[d] > ranks / used)
      throw std::invalid_argument(
          fmt::format("a grid of {} does not fit {} ranks", fmt::join(grid, " by "), ranks));
    used *= grid[d];
    axes.push_back({tiles.counts()[d], static_cast<std::size_t>(grid[d]), in_blocks});
    most *= (axes[d].tiles + axes[d].ranks - 1) / axes[d].ranks;
  }
  require_few_tiles(most);

  owner_map dealt{[axes](std::size_t tile) {
                    std::size_t rank = 0;
                    for (const axis_distribution& axis : axes) {
                      rank = rank * axis.ranks + axis.rank_of(tile % axis.tiles);
                      tile /= axis.tiles;
                    }
                    return static_cast<int>(rank);
                  },
                  {}};
  if (me >= used || most == 0) return dealt;
  dealt.own_tiles = {0};
  auto rest = static_cast<std::size_t>(me);
  for (auto axis = axes.rbegin(); axis != axes.rend(); rest /= axis++->ranks) {
    const std::vector<std::size_t> along = axis->near(rest % axis->ranks, 0, false);
    for (const std::size_t outer : std::exchange(dealt.own_tiles, {})) {
      for (const std::size_t position : along) dealt.own_tiles.push_back(outer * axis->tiles + position);
    }
  }
  return dealt;
}

owner_map ask_program(const std::function<int(mpi::owners::position)>& owner,
                      const std::optional<std::vector<std::vector<std::size_t>>>& mine,
                      const array_geometry& tiles, int me, int ranks) {
  if (!owner) throw std::invalid_argument("its map of owners is an empty function");
  require_few_tiles(tiles.tile_count() / static_cast<std::size_t>(ranks));
  owner_map asked{
      [owner, tiles, ranks](std::size_t tile) {
        const coordinates position = tiles.position_of(tile);
        const std::span at(position.data(), tiles.rank());
        const int rank = owner(at);
        if (rank >= 0 && rank < ranks) return rank;
        throw error(fmt::format("a map of owners gives tile ({}) to rank {}, but there are {} ranks",
                                fmt::join(at, ","), rank, ranks));
      },
      {}};
  for (std::size_t tile = 0; !mine && tile != tiles.tile_count(); ++tile) {
    if (asked.owner(tile) == me) asked.own_tiles.push_back(tile);
  }
  if (!mine) return asked;
  for (const std::vector<std::size_t>& listed : *mine) {
    coordinates position{};
    const bool exists = listed.size() == tiles.rank() &&
                        std::equal(listed.begin(), listed.end(), tiles.counts().begin(), std::less{});
    if (exists) std::ranges::copy(listed, position.begin());
    if (!exists || asked.owner(tiles.number_of(position)) != me) {
      throw std::invalid_argument(fmt::format("this rank lists tile ({}), which {}", fmt::join(listed, ","),
                                              exists ? "the map gives to another" : "does not exist"));
    }
    asked.own_tiles.push_back(tiles.number_of(position));
  }
  std::ranges::sort(asked.own_tiles);
  asked.own_tiles.erase(std::ranges::unique(asked.own_tiles).begin(), asked.own_tiles.end());
  return asked;
}

}  // namespace

std::shared_ptr<const owner_map> apply_rule(const mpi::owners& rule, const array_geometry& tiles, int me,
                                            int ranks) {
  const auto& chosen = door::parts(rule);
  if (chosen.settled) return chosen.settled;
  if (chosen.is_mapped)
    return std::make_shared<owner_map>(ask_program(chosen.owner, chosen.mine, tiles, me, ranks));
  return std::make_shared<owner_map>(deal_to_grid(
      chosen.grid.empty() ? choose_grid(tiles, ranks) : chosen.grid, !chosen.is_cyclic, tiles, me, ranks));
}

}  // namespace sidus::detail
