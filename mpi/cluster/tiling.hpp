#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "cluster/cluster_state.hpp"
#include "distribution/matrix_distribution.hpp"

namespace sidus::detail {

/// Under `submission_lock`, which its functions take.
class tiling {
 public:
  using visitor = std::function<void(std::size_t, std::size_t)>;

  tiling(std::shared_ptr<cluster_state> cluster, const label& name, std::size_t element_bytes,
         const std::array<std::size_t, 2>& size, const std::array<std::size_t, 2>& tile, tile_grid grid);

  [[nodiscard]] const std::string& name() const { return name_; }
  /// It expires when the matrix ends.
  [[nodiscard]] std::weak_ptr<const void> lifetime() const { return lifetime_; }
  /// In rising order of index, with rows counting fastest. They include those that have migrated here.
  [[nodiscard]] std::vector<std::size_t> own_tiles() const;
  [[nodiscard]] std::size_t count(std::size_t dimension) const { return counts_[dimension]; }
  [[nodiscard]] int owner(std::size_t row, std::size_t column, std::source_location where) const;
  [[nodiscard]] data* tile(std::size_t row, std::size_t column, std::source_location where);
  /// Throws unless this is the matrix's cluster, and is open.
  void require_cluster(const cluster_state& user, std::source_location where) const;

  void for_each_near(mpi::reach near, const visitor& visit, std::source_location where) const;
  void redistribute(tile_grid grid, std::source_location where);
  void redistribute(const std::shared_ptr<const curve_distribution>& curve, std::source_location where);
  void exchange_with_root(data* whole, int root, bool scatters, std::source_location where);

 private:
  [[nodiscard]] matrix_distribution deal(tile_grid grid, std::string_view action,
                                         std::source_location where) const;
  void move_to(matrix_distribution wanted, std::source_location where);
  /// Makes the handles of the tiles that this rank has under that layout.
  void name_own(const matrix_distribution& dealt, std::source_location where);
  [[nodiscard]] std::vector<std::pair<std::size_t, data*>> named() const;
  /// The root's matrix, in the shapes of the tiles. Throws `error` if it does not suit.
  [[nodiscard]] partition_parts cut_like_tiles(data* whole, mode how, const label& user) const;

  std::shared_ptr<cluster_state> cluster_;
  std::string name_;
  std::source_location created_at_;
  std::size_t element_bytes_;
  std::array<std::size_t, 2> size_;
  std::array<std::size_t, 2> tile_;
  std::array<std::size_t, 2> counts_{};
  matrix_distribution dealt_;
  std::int64_t first_id_ = 0;
  const std::shared_ptr<bool> has_strays_ = std::make_shared<bool>(false);
  const std::shared_ptr<const void> lifetime_ = std::make_shared<char>();
  std::unordered_map<std::size_t, data_pointer> tiles_;
};

}  // namespace sidus::detail
