#pragma once

// Everything that can be saved, in one form: a shape, and the tiles that this rank has of it.

#include <source_location>
#include <span>
#include <vector>

#include <sidus/hdf5.hpp>

#include "cluster/cluster_state.hpp"
#include "dataset_shape.hpp"

namespace sidus::detail::checkpoint {

struct own_tile {
  tile_box box;
  /// Null for a plain number.
  data* target = nullptr;
};

struct tiled_dataset {
  enum class spread : std::uint8_t {
    /// Each tile has an owner, and only that rank submits the tasks on it.
    tiles,
    /// One distributed handle, on which every rank submits, whichever owns it.
    owned,
    /// The same for a replicated one.
    replicated,
    /// A local handle or a plain number on each rank.
    local,
  };
  /// Whether every rank has all of it.
  [[nodiscard]] bool is_on_every_rank() const { return how == spread::replicated || how == spread::local; }

  dataset_shape shape;
  spread how = spread::local;
  std::vector<own_tile> tiles{};
  /// Other ranks' tiles that have been partitioned. This rank submits the tasks on them too, since it may own
  /// or reduce a child.
  std::vector<data*> partitioned{};
  /// Set unless it is a plain number or has tiles.
  data* whole = nullptr;
  /// Set for a plain number, and valid during the program's call.
  const stored_number* number = nullptr;
};

/// Throws `error` for a bad name, or for data that is empty or another cluster's. Every rank calls it, as it
/// also ends the open reductions of tiles.
[[nodiscard]] std::vector<tiled_dataset> list_tiles(cluster_state& cluster,
                                                    std::span<const erased_dataset> given, const label& user);

[[nodiscard]] std::vector<dataset_shape> shapes_of(std::span<const tiled_dataset> datasets);

/// The host buffer of a tile's handle, to which the caller has access.
[[nodiscard]] tile_memory memory_of(const dataset_shape& shape, const tile_box& box, const data& target);

}  // namespace sidus::detail::checkpoint
