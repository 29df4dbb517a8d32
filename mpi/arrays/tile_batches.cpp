#include "arrays/tile_batches.hpp"

#include <algorithm>
#include <unordered_map>

#include "arrays/distributed_array.hpp"

namespace sidus::detail {
namespace {

bool touches_other_rank(const distributed_array& array, std::size_t tile) {
  const array_geometry& geometry = array.geometry();
  for (std::size_t d = 0; d != geometry.rank(); ++d) {
    for (const std::size_t step : {geometry.counts()[d] - 1, std::size_t{1}}) {
      coordinates beside = geometry.position_of(tile);
      beside[d] = (beside[d] + step) % geometry.counts()[d];
      if (!array.owns(geometry.number_of(beside))) return true;
    }
  }
  return false;
}

/// The batches of the inner tiles come first.
std::vector<std::vector<std::size_t>> group_tiles(const distributed_array& array, std::size_t most) {
  std::array<std::vector<std::vector<std::size_t>>, 2> inner_and_outer;
  for (const std::size_t tile : array.dealt().own_tiles) {
    auto& groups = inner_and_outer[touches_other_rank(array, tile) ? 1 : 0];
    if (groups.empty() || groups.back().size() == most) groups.emplace_back();
    groups.back().push_back(tile);
  }
  auto& [all, outer] = inner_and_outer;
  std::ranges::move(outer, std::back_inserter(all));
  return std::move(all);
}

}  // namespace

tile_batches::tile_batches(distributed_array& array, const batching& wanted, std::source_location where) {
  const array_geometry& geometry = array.geometry();
  const array_description& about = geometry.description();
  const std::size_t rank = operand_.rank = about.rank, slot_words = first_stride_word + rank;
  const std::vector<std::vector<std::size_t>> groups = group_tiles(array, wanted.tiles);

  // The entries all get the length of the longest, so that a kernel finds one without a search.
  std::vector<std::vector<table_word>> slots, layers;
  for (const std::vector<std::size_t>& tiles : groups) {
    batch& made = batches_.emplace_back(batch{slots.size(), tiles.size()});
    std::unordered_map<const data*, table_word> places;
    std::size_t bytes = 0;
    const auto place_of = [&](data* source) {
      const auto [place, is_new] = places.try_emplace(source, made.sources.size());
      if (is_new) bytes += made.sources.emplace_back(source)->bytes();
      return place->second;
    };
    for (const std::size_t tile : tiles) place_of(array.tile(tile, where));
    made.core = made.whole = point_box(geometry.box_of(tiles.front()), rank);
    for (const std::size_t tile : tiles) {
      const tile_box box = geometry.box_of(tile);
      std::vector<table_word>& entry = slots.emplace_back(box.first.begin(), box.first.begin() + rank);
      entry.insert(entry.end(), box.extents.begin(), box.extents.begin() + rank);
      const surroundings around = geometry.surroundings_of(tile, wanted.with_ghosts);
      data* const own = array.tile(tile, where);
      for (std::size_t index = 0;
           const region_source& source :
           wanted.with_ghosts ? array.halos(where).locate(tile, around.regions, wanted.on_device)
                              : std::vector<region_source>{{own, {0, strides_of(*own, wanted.on_device)}}}) {
        const region& ghosts = around.regions[index++];
        if (source.is_message && tile == tiles.front())
          keep_away(made.core, box, ghosts, about.ghosts.widths);
        if (source.is_message && !places.contains(source.handle))
          made.messages.push_back(made.sources.size());
        entry.insert(entry.end(), {place_of(source.handle), source.layout.offset});
        entry.insert(entry.end(), source.layout.strides.begin(), source.layout.strides.begin() + rank);
      }
      operand_.entry_words = std::max(operand_.entry_words, static_cast<table_word>(entry.size()));
      layers.emplace_back();
      for (const std::vector<std::size_t>& along : std::span(around.layers).first(rank)) {
        for (const std::size_t index : along)
          layers.back().push_back(static_cast<table_word>(index * slot_words));
      }
    }
    most_sources_ = std::max(most_sources_, made.sources.size());
    most_bytes_ = std::max(most_bytes_, bytes);
  }

  const auto layers_start = static_cast<std::size_t>(operand_.entry_words);
  operand_.has_corners = about.ghosts.corners;
  for (std::size_t d = 0; d != rank; ++d) {
    operand_.extents[d] = static_cast<table_word>(about.extents[d]);
    operand_.widths[d] = wanted.with_ghosts ? static_cast<table_word>(about.ghosts.widths[d]) : 0;
    operand_.layers[d] = operand_.entry_words + operand_.widths[d];
    operand_.entry_words += 2 * operand_.widths[d] + 1;
  }
  std::vector<table_word> table;
  table.reserve(slots.size() * static_cast<std::size_t>(operand_.entry_words));
  for (std::size_t k = 0; k != slots.size(); ++k) {
    slots[k].resize(layers_start);
    table.insert(table.end(), slots[k].begin(), slots[k].end());
    table.insert(table.end(), layers[k].begin(), layers[k].end());
  }
  table_ = std::make_shared<const std::vector<table_word>>(std::move(table));
  if (wanted.on_device && !table_->empty()) {
    table_for_devices_ = make_constant(array.cluster(), label("the tiles of " + array.name(), where),
                                       sizeof(table_word), table_->size(), {table_, table_->data()});
  }
}

void tile_batches::add_to(loop_task& task, std::size_t which, mode how, bool keeps_to_core) const {
  loop_operand operand = operand_;
  operand.table =
      table_->data() + batches_[which].first_entry * static_cast<std::size_t>(operand.entry_words);
  const batch& chosen = batches_[which];
  if (!keeps_to_core) return task.add_array(operand, how, chosen.sources, table_, table_for_devices_.get());
  // The table counts on every place being filled.
  std::vector<data*> sources = chosen.sources;
  for (const std::size_t place : chosen.messages) sources[place] = sources.front();
  task.add_array(operand, how, sources, table_, table_for_devices_.get());
}

}  // namespace sidus::detail
