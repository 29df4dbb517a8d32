#include "arrays/halo_exchange.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "arrays/distributed_array.hpp"
#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

/// The box of its source tile that a region stands for, as it travels.
struct packed_region {
  packed_region(const region& ghosts, std::size_t rank) {
    for (std::size_t d = 0; d != rank; ++d) {
      first[d] = ghosts.along[d].lowest_source();
      extents[d] = ghosts.along[d].source_count();
      strides[d] = cells;
      cells *= extents[d];
    }
  }
  signed_coordinates first{}, extents{}, strides{};
  table_word cells = 1;
};

/// Memory that suits any element.
struct alignas(cache_line) aligned_line {
  std::array<std::byte, cache_line> bytes;
};

/// Each write of a handle raises its version.
std::uint64_t version_of(const std::vector<data*>& tiles) {
  const std::lock_guard held(submission_lock());
  std::uint64_t sum = 0;
  for (const data* tile : tiles) sum += membership_of(*tile).current().copies().version();
  return sum;
}

}  // namespace

halo_exchange::halo_exchange(distributed_array& array, std::source_location where)
    : array_(array),
      cluster_(array.cluster()),
      me_(cluster_.messages().rank()),
      first_id_(cluster_.handles().reserve_ids(std::int64_t{2} * cluster_.messages().size() *
                                               cluster_.messages().size())) {
  const array_geometry& geometry = array.geometry();
  struct traffic {
    table_word cells = 0;
    std::set<std::size_t> tiles;
  };
  std::map<int, traffic> incoming;
  bool has_outside = false;
  for (const std::size_t tile : array.dealt().own_tiles) {
    for (const region& each : geometry.surroundings_of(tile).regions) {
      has_outside = has_outside || !each.tile;
      if (!each.tile || array.owns(*each.tile)) continue;
      const int owner = array.dealt().owner(*each.tile);
      if (owner == me_) {
        misuse(where, fmt::format("the map of owners gives this rank \"{}\", which is not in its list",
                                  array.name_of(*each.tile)));
      }
      traffic& from = incoming[owner];
      arrivals_[tile].emplace_back(owner, from.cells);
      from.cells += packed_region(each, geometry.rank()).cells;
      from.tiles.insert(*each.tile);
    }
  }
  // A tile's ghosts reach another tile exactly if that one's reach it.
  for (const auto& [rank, from] : incoming) {
    neighbour& other = neighbours_[rank];
    other.in = make_route(rank, me_, static_cast<std::size_t>(from.cells), where);
    plan_pack(other, rank, {from.tiles.begin(), from.tiles.end()}, where);
  }
  if (!has_outside) return;
  const array_description& about = geometry.description();
  const auto row = std::make_shared<std::vector<aligned_line>>(
      about.tile[0] * about.element_bytes / sizeof(aligned_line) + 1);
  auto* const first = reinterpret_cast<std::byte*>(row->data());
  for (std::size_t k = 0; k != about.tile[0]; ++k)
    std::ranges::copy(about.ghosts.value, first + k * about.element_bytes);
  outside_ = make_constant(cluster_, label("the boundary of " + array.name(), where), about.element_bytes,
                           about.tile[0], {row, first});
}

halo_exchange::route halo_exchange::make_route(int from, int to, std::size_t cells,
                                               std::source_location where) const {
  const std::int64_t id = first_id_ + 2 * (std::int64_t{from} * cluster_.messages().size() + to);
  const std::size_t bytes = array_.description().element_bytes;
  route made{
      make_private(cluster_, label("halo of " + array_.name(), where), bytes, {&cells, 1}, from, id),
      make_private(cluster_, label("ghosts of " + array_.name(), where), bytes, {&cells, 1}, to, id + 1),
      nullptr};
  made.unpack = std::make_shared<region_copy>(*made.ghosts, 1);
  for (const bool on_device : {false, true})
    made.unpack->add(on_device, *made.message, {0, {1}}, {0, {1}}, {static_cast<table_word>(cells)});
  return made;
}

void halo_exchange::plan_pack(neighbour& to, int rank, const std::vector<std::size_t>& their_tiles,
                              std::source_location where) {
  const array_geometry& geometry = array_.geometry();
  std::vector<std::pair<data*, packed_region>> boxes;
  table_word cells = 0;
  for (const std::size_t tile : their_tiles) {
    for (const region& each : geometry.surroundings_of(tile).regions) {
      if (!each.tile || !array_.owns(*each.tile)) continue;
      cells += boxes.emplace_back(array_.tile(*each.tile, where), packed_region(each, geometry.rank()))
                   .second.cells;
    }
  }
  to.out = make_route(me_, rank, static_cast<std::size_t>(cells), where);
  to.pack = std::make_shared<region_copy>(*to.out.message, geometry.rank());
  for (table_word filled = 0; const auto& [source, box] : boxes) {
    for (const bool on_device : {false, true}) {
      cell_layout from{0, strides_of(*source, on_device)};
      for (std::size_t d = 0; d != geometry.rank(); ++d) from.offset += box.first[d] * from.strides[d];
      to.pack->add(on_device, *source, from, {filled, box.strides}, box.extents);
    }
    filled += box.cells;
  }
}

void halo_exchange::refresh(staleness known, std::uint8_t processors, int priority,
                            std::source_location where) {
  for (auto& [rank, other] : neighbours_) {
    if (known == staleness::unknown && version_of(other.pack->sources()) == other.packed_version) continue;
    region_copy::submit(other.pack, cluster_, label("sidus::pack_halo", where), processors, priority);
    other.packed_version = version_of(other.pack->sources());
  }
  for (auto& [rank, other] : neighbours_) {
    const use message{other.in.message.get(), mode::read};
    if (known == staleness::known_to_all) cluster_.handles().flush({&message, 1}, where);
    // The checking mode wants the two ranks to take the two ways in one order.
    for (const route* way :
         rank < me_ ? std::array{&other.in, &other.out} : std::array{&other.out, &other.in})
      region_copy::submit(way->unpack, cluster_, label("sidus::unpack_halo", where), processors, priority);
  }
}

std::vector<region_source> halo_exchange::locate(std::size_t tile, const std::vector<region>& regions,
                                                 bool on_device) const {
  const std::size_t rank = array_.geometry().rank();
  std::vector<region_source> found;
  found.reserve(regions.size());
  for (std::size_t arrived = 0; const region& each : regions) {
    if (!each.tile) {
      // The cells of a row must be consecutive where the row is the tile's own.
      found.push_back({outside_.get(), {0, {each.along[0].first == 0 ? 1 : 0}}});
      continue;
    }
    region_source source;
    signed_coordinates first{}, strides{};
    if (array_.owns(*each.tile)) {
      source.handle = array_.tile(*each.tile, {});
      strides = strides_of(*source.handle, on_device);
    } else {
      const auto [sender, offset] = arrivals_.at(tile)[arrived++];
      const packed_region box(each, rank);
      source = {neighbours_.at(sender).in.ghosts.get(), {offset}, true};
      first = box.first;
      strides = box.strides;
    }
    for (std::size_t d = 0; d != rank; ++d) {
      const segment& along = each.along[d];
      source.layout.offset += (along.source - first[d] - along.step * along.first) * strides[d];
      source.layout.strides[d] = along.step * strides[d];
    }
    found.push_back(source);
  }
  return found;
}

}  // namespace sidus::detail
