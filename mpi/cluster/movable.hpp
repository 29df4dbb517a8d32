#pragma once

#include <cstddef>
#include <memory>
#include <source_location>
#include <string>
#include <vector>

#include "data/data.hpp"
#include "distribution/tile_curve.hpp"

namespace sidus::detail {

struct owner_map;

struct new_owners {
  std::shared_ptr<const curve_distribution> curve;
  /// The same in the form that arrays take. The first to move makes it, and the others share it.
  std::shared_ptr<const owner_map> of_arrays{};
};

/// A grid of tiles that a balancer can time and move. Tiles are numbered as in tile_curve.hpp. The caller
/// holds `submission_lock`, and calls nothing else once it `has_ended`.
class movable {
 public:
  virtual ~movable() = default;

  [[nodiscard]] virtual bool has_ended() const = 0;
  /// What an error calls it.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::vector<std::size_t> counts() const = 0;
  [[nodiscard]] virtual int owner(std::size_t tile) const = 0;
  /// In rising order.
  [[nodiscard]] virtual std::vector<std::size_t> own_tiles() = 0;
  /// The distributed handles that tasks name for one of this rank's tiles.
  [[nodiscard]] virtual std::vector<data*> handles_of(std::size_t tile) = 0;
  /// Every rank calls this. It does not wait.
  virtual void move_to(new_owners& owners, std::source_location where) = 0;
};

}  // namespace sidus::detail
