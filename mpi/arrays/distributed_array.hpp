#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "arrays/array_geometry.hpp"
#include "arrays/halo_exchange.hpp"
#include "arrays/tile_batches.hpp"
#include "cluster/cluster_state.hpp"

namespace sidus::detail {

/// An array's tiles and their owners, and what its loops have worked out about them. The tiles and the owners
/// are under `submission_lock`. The rest serves calls that every rank makes in one order, which therefore
/// come from one thread at a time.
class distributed_array final : public array_core, public std::enable_shared_from_this<distributed_array> {
 public:
  /// Throws `std::invalid_argument`, with the reason, if no such array can be made.
  distributed_array(std::shared_ptr<cluster_state> cluster, const label& name,
                    const array_description& wanted, const mpi::owners& rule,
                    const std::optional<borrowed_storage>& storage);

  [[nodiscard]] const std::string& name() const override { return name_; }
  [[nodiscard]] const array_description& description() const override { return geometry_.description(); }
  [[nodiscard]] cluster_state& cluster() const override { return *cluster_; }
  [[nodiscard]] bool is_borrowed() const override { return is_borrowed_; }
  [[nodiscard]] const coordinates& tile_counts() const override { return geometry_.counts(); }
  [[nodiscard]] std::size_t tile_number(std::span<const std::size_t> position,
                                        std::source_location where) const override;
  [[nodiscard]] tile_box box_of(std::size_t tile) const override { return geometry_.box_of(tile); }
  [[nodiscard]] int owner(std::size_t tile) const override;
  [[nodiscard]] std::vector<std::size_t> own_tiles() const override;
  [[nodiscard]] std::vector<std::size_t> named_tiles() const override;
  [[nodiscard]] std::shared_ptr<const owner_map> owners() const override;
  [[nodiscard]] data* tile(std::size_t tile, std::source_location where) override;
  void adopt(std::shared_ptr<const owner_map> owners, std::source_location where) override;

  [[nodiscard]] const array_geometry& geometry() const { return geometry_; }
  [[nodiscard]] const owner_map& dealt() const { return *owners_; }
  [[nodiscard]] bool owns(std::size_t tile) const;
  [[nodiscard]] std::string name_of(std::size_t tile) const;

  // For loops.

  /// Throws unless a loop on this cluster can use the array together with `first`.
  void require_like(const distributed_array& first, const cluster_state& user, const label& loop) const;
  /// Takes this rank's part in a use of all the tiles by their owners, whose tasks it does not submit. If
  /// the program submits them, an owner `may_skip` some tiles.
  void begin_loop(mode how, bool may_skip, std::source_location where);
  void refresh_ghosts(std::uint8_t processors, int priority, std::source_location where);
  [[nodiscard]] halo_exchange& halos(std::source_location where);
  [[nodiscard]] const tile_batches& batches(const batching& wanted, std::source_location where);
  /// Submits a task that copies an own tile and its ghosts to one handle, which it returns.
  [[nodiscard]] data* assemble(std::size_t tile, std::uint8_t processors, std::source_location where);
  /// A replicated handle in the shape of another, for that one of a loop's uses.
  [[nodiscard]] data& replica_for(const data& shared, std::size_t use, std::source_location where);

 private:
  struct padded_tile {
    private_handle cells;
    std::shared_ptr<region_copy> fill;
  };

  data* make_tile(std::size_t tile, int owner, const void* address = nullptr,
                  const coordinates& strides = {});
  void let_go_of_copies(bool changes, bool may_skip, std::source_location where);
  void borrow(const borrowed_storage& storage);
  [[nodiscard]] padded_tile plan_padding(std::size_t tile, std::source_location where);

  const std::shared_ptr<cluster_state> cluster_;
  const std::string name_;
  const std::source_location created_at_;
  const array_geometry geometry_;
  const bool is_borrowed_;
  std::shared_ptr<const owner_map> owners_;
  std::int64_t first_id_ = 0;
  /// Set when the program moves a single tile.
  const std::shared_ptr<bool> has_strays_ = std::make_shared<bool>(false);
  std::unordered_map<std::size_t, data_pointer> tiles_;
  /// Those of them that other ranks own.
  std::vector<data*> foreign_tiles_;

  /// Whether every rank knows that the ghosts are stale.
  bool is_written_ = true;
  std::uint64_t refreshed_in_epoch_ = 0;
  std::optional<halo_exchange> halos_;
  std::map<batching, tile_batches> batches_;
  std::unordered_map<std::size_t, padded_tile> padded_;
  std::map<std::vector<std::size_t>, private_handle> replicas_;
};

}  // namespace sidus::detail
