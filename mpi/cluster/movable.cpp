// What a balancer can move: lists of handles, tiled matrices and arrays.

#include "cluster/movable.hpp"

#include <fmt/core.h>

#include <sidus/detail/array_core.hpp>
#include <sidus/mpi/balancer.hpp>

#include "base/diagnostics.hpp"
#include "cluster/tiling.hpp"

namespace sidus::detail {
namespace {

class movable_handles final : public movable {
 public:
  movable_handles(cluster_state& cluster, std::span<const use> handles, std::size_t width)
      : cluster_(cluster), handles_(handles.begin(), handles.end()), width_(width) {
    for (const use& each : handles) lifetimes_.push_back(lifetime_of(*each.target));
    name_ = handles.empty() ? "an empty list"
                            : fmt::format("the list that begins with \"{}\"", handles[0].target->name);
  }

  [[nodiscard]] bool has_ended() const override {
    return std::ranges::any_of(lifetimes_, &std::weak_ptr<const void>::expired);
  }
  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::vector<std::size_t> counts() const override { return {size()}; }
  [[nodiscard]] int owner(std::size_t tile) const override { return owner_of(item(tile).front().target); }
  [[nodiscard]] std::vector<std::size_t> own_tiles() override {
    std::vector<std::size_t> own;
    for (std::size_t tile = 0; tile != size(); ++tile) {
      if (owner(tile) == cluster_.messages().rank()) own.push_back(tile);
    }
    return own;
  }
  [[nodiscard]] std::vector<data*> handles_of(std::size_t tile) override {
    std::vector<data*> parts;
    for (const use& each : item(tile)) parts.push_back(each.target);
    return parts;
  }
  void move_to(new_owners& owners, std::source_location where) override {
    for (std::size_t tile = 0; tile != size(); ++tile)
      cluster_.handles().migrate(item(tile), owners.curve->owner(tile), where);
  }

 private:
  [[nodiscard]] std::size_t size() const { return handles_.size() / width_; }
  [[nodiscard]] std::span<const use> item(std::size_t tile) const {
    return std::span(handles_).subspan(tile * width_, width_);
  }

  cluster_state& cluster_;
  const std::vector<use> handles_;
  const std::size_t width_;
  std::vector<std::weak_ptr<const void>> lifetimes_;
  std::string name_;
};

class movable_matrix final : public movable {
 public:
  explicit movable_matrix(tiling& tiles)
      : tiles_(tiles), lifetime_(tiles.lifetime()), name_(fmt::format("\"{}\"", tiles.name())) {}

  [[nodiscard]] bool has_ended() const override { return lifetime_.expired(); }
  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::vector<std::size_t> counts() const override {
    return {tiles_.count(0), tiles_.count(1)};
  }
  [[nodiscard]] int owner(std::size_t tile) const override {
    return tiles_.owner(tile % tiles_.count(0), tile / tiles_.count(0), {});
  }
  [[nodiscard]] std::vector<std::size_t> own_tiles() override { return tiles_.own_tiles(); }
  [[nodiscard]] std::vector<data*> handles_of(std::size_t tile) override {
    return {tiles_.tile(tile % tiles_.count(0), tile / tiles_.count(0), {})};
  }
  void move_to(new_owners& owners, std::source_location where) override {
    tiles_.redistribute(owners.curve, where);
  }

 private:
  tiling& tiles_;
  const std::weak_ptr<const void> lifetime_;
  const std::string name_;
};

class movable_cells final : public movable {
 public:
  explicit movable_cells(const array_pointer& array)
      : array_(*array), lifetime_(array), name_(fmt::format("\"{}\"", array->name())) {}

  [[nodiscard]] bool has_ended() const override { return lifetime_.expired(); }
  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::vector<std::size_t> counts() const override {
    return {array_.tile_counts().data(), array_.tile_counts().data() + array_.description().rank};
  }
  [[nodiscard]] int owner(std::size_t tile) const override { return array_.owner(tile); }
  [[nodiscard]] std::vector<std::size_t> own_tiles() override { return array_.own_tiles(); }
  [[nodiscard]] std::vector<data*> handles_of(std::size_t tile) override { return {array_.tile(tile, {})}; }
  void move_to(new_owners& owners, std::source_location where) override {
    if (!owners.of_arrays) {
      owners.of_arrays = std::make_shared<const owner_map>(
          owner_map{[curve = owners.curve](std::size_t tile) { return curve->owner(tile); },
                    owners.curve->tiles_of(array_.cluster().messages().rank())});
    }
    array_.adopt(owners.of_arrays, where);
  }

 private:
  array_core& array_;
  const std::weak_ptr<const void> lifetime_;
  const std::string name_;
};

}  // namespace

movable_pointer movable_list(std::span<const use> handles, std::size_t width, const cluster_at& user) {
  cluster_state& cluster = *door::inside(user.world);
  const std::lock_guard held(submission_lock());
  cluster.validator().check_movable(handles, label("balancer", user.where));
  return std::make_shared<movable_handles>(cluster, handles, width);
}

movable_pointer movable_tiles(tiling* tiles, const cluster_at& user) {
  if (tiles == nullptr) misuse(user.where, "the tiled matrix is empty or moved-from");
  tiles->require_cluster(*door::inside(user.world), user.where);
  return std::make_shared<movable_matrix>(*tiles);
}

movable_pointer movable_array(const array_pointer& array, const cluster_at& user) {
  if (!array) misuse(user.where, "the array is empty or moved-from");
  if (&array->cluster() != door::inside(user.world))
    misuse(user.where, fmt::format("\"{}\" is an array of another cluster", array->name()));
  if (array->is_borrowed())
    misuse(user.where,
           fmt::format("cannot balance \"{}\", which borrows the program's memory", array->name()));
  return std::make_shared<movable_cells>(array);
}

}  // namespace sidus::detail
