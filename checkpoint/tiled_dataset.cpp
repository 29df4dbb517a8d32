#include "tiled_dataset.hpp"

#include <fmt/core.h>

#include <set>
#include <string_view>

#include "base/diagnostics.hpp"

namespace sidus::detail::checkpoint {
namespace {

constexpr std::size_t longest_name = 1024;

/// The first `rank` of these, and `filler` for the other dimensions.
coordinates padded(const std::size_t* values, std::size_t rank, std::size_t filler = 1) {
  coordinates made{};
  made.fill(filler);
  std::copy_n(values, rank, made.begin());
  return made;
}

/// Makes a `tiled_dataset` of each kind of source.
struct tile_lister {
  tiled_dataset operator()(array_core* array) const {
    if (array == nullptr) refuse("an empty or moved-from array");
    if (&array->cluster() != &cluster)
      refuse(fmt::format("\"{}\", an array of another cluster", array->name()));
    const array_description& described = array->description();
    const std::size_t rank = described.rank;
    tiled_dataset made{{array->name(), described.element, described.element_bytes, rank,
                        padded(described.extents.data(), rank), padded(described.tile.data(), rank)},
                       tiled_dataset::spread::tiles};
    if (volume(made.shape.extents) == 0) return made;
    for (std::size_t d = 0; d != rank; ++d)
      made.shape.tile[d] = std::min(made.shape.tile[d], made.shape.extents[d]);
    const data& first = *array->tile(0, user.where);
    const std::size_t count = volume(padded(array->tile_counts().data(), rank));
    cluster.tasks().settle_tiles(first, count);
    for (const std::size_t tile : cluster.families().partitioned_tiles(first, count))
      add_partitioned(made, array->tile(tile, user.where));
    for (const std::size_t tile : array->own_tiles()) {
      const tile_box box = array->box_of(tile);
      made.tiles.push_back({{padded(box.first.data(), rank, 0), padded(box.extents.data(), rank)},
                            array->tile(tile, user.where)});
    }
    return made;
  }

  tiled_dataset operator()(tiling* matrix) const {
    if (matrix == nullptr) refuse("an empty or moved-from matrix");
    const std::array counts{tile_count(matrix, 0), tile_count(matrix, 1)};
    tiled_dataset made{{{}, given.element, given.element_bytes, 2}, tiled_dataset::spread::tiles};
    made.shape.extents[0] = made.shape.extents[1] = 0;
    if (counts[0] == 0 || counts[1] == 0) return made;
    data* const first = tile_of(matrix, 0, 0, user.where);
    const data* const last = tile_of(matrix, counts[0] - 1, counts[1] - 1, user.where);
    const use sample{first, mode::read};
    cluster.validator().check_movable({&sample, 1}, user);
    for (std::size_t d = 0; d != 2; ++d) {
      made.shape.tile[d] = extent_of(first, d);
      made.shape.extents[d] = (counts[d] - 1) * made.shape.tile[d] + extent_of(last, d);
    }
    cluster.tasks().settle_tiles(*first, counts[0] * counts[1]);
    for (const std::size_t tile : cluster.families().partitioned_tiles(*first, counts[0] * counts[1]))
      add_partitioned(made, tile_of(matrix, tile % counts[0], tile / counts[0], user.where));
    for (std::size_t column = 0; column != counts[1]; ++column) {
      for (std::size_t row = 0; row != counts[0]; ++row) {
        if (tile_owner(matrix, row, column, user.where) != cluster.messages().rank()) continue;
        data* const tile = tile_of(matrix, row, column, user.where);
        made.tiles.push_back(
            {{{row * made.shape.tile[0], column * made.shape.tile[1]}, padded(tile->shape.extents(), 2)},
             tile});
      }
    }
    return made;
  }

  tiled_dataset operator()(stored_handle handle) const {
    cluster.runtime().factory().check(handle.target, user);
    const data& target = *handle.target;
    if (target.object != nullptr)
      refuse(fmt::format("\"{}\", a packed value, which has no fixed shape", target.name));
    const coordinates extents = padded(target.shape.extents(), target.shape.rank());
    tiled_dataset made{
        {target.name, given.element, target.shape.element_bytes(), target.shape.rank(), extents, extents}};
    made.whole = handle.target;
    if (handle.distributed && owner_of(&target) == mpi::every_rank) {
      made.how = tiled_dataset::spread::replicated;
    } else if (handle.distributed) {
      const use sample{handle.target, mode::read};
      cluster.validator().check_movable({&sample, 1}, user);
      made.how = tiled_dataset::spread::owned;
    }
    if (made.is_on_every_rank() || owner_of(&target) == cluster.messages().rank())
      made.tiles.push_back({{{}, extents}, handle.target});
    return made;
  }

  tiled_dataset operator()(const stored_number& number) const {
    return {
        .shape = {{}, given.element, given.element_bytes}, .tiles = {{{{}, all_ones}}}, .number = &number};
  }

  void add_partitioned(tiled_dataset& made, data* tile) const {
    if (owner_of(tile) != cluster.messages().rank()) made.partitioned.push_back(tile);
  }

  [[noreturn]] void refuse(std::string_view what) const {
    misuse(user.where, fmt::format("{} was given {}", user.text, what));
  }

  cluster_state& cluster;
  const erased_dataset& given;
  const label& user;
};

void check_names(std::span<const tiled_dataset> datasets, const label& user) {
  std::set<std::string_view> names;
  std::set<std::string_view> groups;
  for (const tiled_dataset& each : datasets) {
    const std::string_view name = each.shape.name;
    const auto refuse = [&](std::string_view reason) {
      misuse(user.where, fmt::format("{} cannot call a dataset \"{}\": {}", user.text,
                                     name.substr(0, longest_name), reason));
    };
    if (name.empty()) refuse("it needs a name, as in {\"A\", matrix}");
    if (name.size() > longest_name) refuse(fmt::format("a name has at most {} bytes", longest_name));
    if (name.find('\0') != std::string_view::npos) refuse("a name has no null character");
    for (std::size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
      end = name.find('/', begin);
      const std::string_view part = name.substr(begin, end - begin);
      if (part.empty() || part[0] == '.') refuse("no part of a name may be empty, or begin with a dot");
      const std::string_view path = name.substr(0, end);
      const bool is_group = end != std::string_view::npos;
      if (names.contains(path) || (!is_group && groups.contains(path)))
        refuse(fmt::format("another dataset or group is called \"{}\"", path));
      (is_group ? groups : names).insert(path);
    }
  }
}

}  // namespace

std::vector<tiled_dataset> list_tiles(cluster_state& cluster, std::span<const erased_dataset> given,
                                      const label& user) {
  std::vector<tiled_dataset> listed;
  listed.reserve(given.size());
  for (const erased_dataset& each : given) {
    std::string& name =
        listed.emplace_back(std::visit(tile_lister{cluster, each, user}, each.source)).shape.name;
    if (!each.name.empty()) name = each.name;
    if (name.starts_with('/')) name.erase(0, 1);
  }
  check_names(listed, user);
  return listed;
}

std::vector<dataset_shape> shapes_of(std::span<const tiled_dataset> datasets) {
  std::vector<dataset_shape> shapes;
  shapes.reserve(datasets.size());
  for (const tiled_dataset& each : datasets) shapes.push_back(each.shape);
  return shapes;
}

tile_memory memory_of(const dataset_shape& shape, const tile_box& box, const data& target) {
  return {box, shape.element_bytes, target.host_bytes(), padded(target.host.strides, shape.rank)};
}

}  // namespace sidus::detail::checkpoint
