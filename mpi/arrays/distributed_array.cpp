#include "arrays/distributed_array.hpp"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include <sidus/mpi/array.hpp>

#include "arrays/owner_rules.hpp"
#include "base/diagnostics.hpp"
#include "cluster/cluster_recording.hpp"
#include "replay/recording_registry.hpp"

namespace sidus::detail {
namespace {

/// In the order in which the program sees the dimensions.
std::string list_of(const array_description& array, std::span<const std::size_t> numbers,
                    const char* between) {
  std::vector<std::size_t> shown(
      numbers.begin(), numbers.begin() + static_cast<std::ptrdiff_t>(std::min(array.rank, numbers.size())));
  if (array.row_major) std::ranges::reverse(shown);
  return fmt::to_string(fmt::join(shown, between));
}

std::string describe_tiles(const array_description& array) {
  return fmt::format("of {} in tiles of {}", list_of(array, array.extents, " by "),
                     list_of(array, array.tile, " by "));
}

}  // namespace

distributed_array::distributed_array(std::shared_ptr<cluster_state> cluster, const label& name,
                                     const array_description& wanted, const mpi::owners& rule,
                                     const std::optional<borrowed_storage>& storage)
    : cluster_(std::move(cluster)),
      name_(name.text),
      created_at_(name.where),
      geometry_(wanted),
      is_borrowed_(storage.has_value()),
      owners_(apply_rule(rule, geometry_, cluster_->messages().rank(), cluster_->messages().size())) {
  if (cluster_->checks().is_on()) {
    cluster_->checks().log_creation(name, fmt::format("{}, with ghosts of {}", describe_tiles(description()),
                                                      list_of(wanted, wanted.ghosts.widths, " by ")));
  }
  first_id_ = cluster_->handles().reserve_ids(static_cast<std::int64_t>(geometry_.tile_count()));
  if (storage) borrow(*storage);
}

void distributed_array::borrow(const borrowed_storage& storage) {
  const array_description& about = description();
  // Where each position along each dimension starts in the storage.
  std::array<std::map<std::size_t, std::size_t>, max_rank> starts;
  for (const std::size_t tile : owners_->own_tiles) {
    const tile_box box = box_of(tile);
    for (std::size_t d = 0; d != about.rank; ++d) starts[d][box.first[d]] = box.extents[d];
  }
  coordinates needed{};
  for (std::size_t d = 0; d != about.rank; ++d) {
    for (auto& [first, start] : starts[d]) needed[d] += std::exchange(start, needed[d]);
  }
  if (owners_->own_tiles.empty()) return;
  if (storage.address == nullptr ||
      !std::equal(needed.begin(), needed.begin() + static_cast<std::ptrdiff_t>(about.rank),
                  storage.extents.begin(), std::less_equal{})) {
    throw std::invalid_argument(
        fmt::format("this rank's tiles need storage of {}, but it has {}", list_of(about, needed, " by "),
                    storage.address != nullptr ? list_of(about, storage.extents, " by ") : "none"));
  }
  for (const std::size_t tile : owners_->own_tiles) {
    const tile_box box = box_of(tile);
    std::size_t offset = 0;
    for (std::size_t d = 0; d != about.rank; ++d) offset += starts[d][box.first[d]] * storage.strides[d];
    make_tile(tile, cluster_->messages().rank(),
              static_cast<std::byte*>(storage.address) + offset * about.element_bytes, storage.strides);
  }
}

std::string distributed_array::name_of(std::size_t tile) const {
  return fmt::format("{}({})", name_, list_of(description(), geometry_.position_of(tile), ","));
}

std::size_t distributed_array::tile_number(std::span<const std::size_t> position,
                                           std::source_location where) const {
  if (position.size() != geometry_.rank() ||
      !std::equal(position.begin(), position.end(), tile_counts().begin(), std::less{})) {
    misuse(where,
           fmt::format("\"{}\" has {} tiles, so there is no tile ({})", name_,
                       list_of(description(), tile_counts(), " by "), list_of(description(), position, ",")));
  }
  coordinates all{};
  std::ranges::copy(position, all.begin());
  return geometry_.number_of(all);
}

int distributed_array::owner(std::size_t tile) const {
  const std::lock_guard held(submission_lock());
  // A single tile may have migrated.
  const auto named = tiles_.find(tile);
  return named != tiles_.end() ? membership_of(*named->second).rules.owner : owners_->owner(tile);
}

bool distributed_array::owns(std::size_t tile) const {
  return std::ranges::binary_search(owners_->own_tiles, tile);
}

std::vector<std::size_t> distributed_array::named_tiles() const {
  const std::lock_guard held(submission_lock());
  std::vector<std::size_t> named;
  named.reserve(tiles_.size());
  for (const auto& [number, handle] : tiles_) named.push_back(number);
  std::ranges::sort(named);
  return named;
}

std::vector<std::size_t> distributed_array::own_tiles() const {
  const std::lock_guard held(submission_lock());
  std::vector<std::size_t> mine = owners_->own_tiles;
  if (!*has_strays_) return mine;
  for (const auto& [tile, handle] : tiles_) {
    if (!owns(tile)) mine.push_back(tile);
  }
  std::erase_if(mine, [this](std::size_t tile) { return owner(tile) != cluster_->messages().rank(); });
  std::ranges::sort(mine);
  return mine;
}

std::shared_ptr<const owner_map> distributed_array::owners() const {
  const std::lock_guard held(submission_lock());
  return owners_;
}

data* distributed_array::tile(std::size_t tile, std::source_location where) {
  const std::lock_guard held(submission_lock());
  cluster_->messages().require_open(where);
  if (const auto named = tiles_.find(tile); named != tiles_.end()) return named->second.get();
  if (tile >= geometry_.tile_count())
    misuse(where, fmt::format("\"{}\" has {} tiles, so none has the number {}", name_, geometry_.tile_count(),
                              tile));
  return make_tile(tile, owners_->owner(tile));
}

data* distributed_array::make_tile(std::size_t tile, int owner, const void* address,
                                   const coordinates& strides) {
  const std::size_t rank = geometry_.rank();
  const tile_box box = box_of(tile);
  const std::string name = name_of(tile);
  data_pointer made = cluster_->runtime().handles().create({label(name, created_at_),
                                                            description().element_bytes,
                                                            {box.extents.data(), rank},
                                                            address != nullptr,
                                                            address,
                                                            {strides.data(), address != nullptr ? rank : 0}});
  cluster_->handles().give_owner(*made, first_id_ + static_cast<std::int64_t>(tile), owner);
  membership_of(*made).strayed = has_strays_;
  if (owner != cluster_->messages().rank()) foreign_tiles_.push_back(made.get());
  return (tiles_[tile] = std::move(made)).get();
}

void distributed_array::adopt(std::shared_ptr<const owner_map> owners, std::source_location where) {
  if (is_borrowed_)
    misuse(where, fmt::format("cannot move the tiles of \"{}\", which borrows the program's memory", name_));
  const std::lock_guard held(submission_lock());
  before_move(cluster_->messages(), label("redistribute", where));
  // Any other tile is nothing to this rank, and gets its new owner if it is ever named.
  for (const owner_map* map : {owners_.get(), owners.get()}) {
    for (const std::size_t each : map->own_tiles) (void)tile(each, where);
  }
  std::vector<std::pair<std::size_t, int>> moves;
  moves.reserve(tiles_.size());
  for (const auto& [number, handle] : tiles_) moves.emplace_back(number, owners->owner(number));
  std::ranges::sort(moves);
  foreign_tiles_.clear();
  for (const auto& [number, to] : moves) {
    const use what{tiles_[number].get(), mode::write};
    if (to != membership_of(*what.target).rules.owner) cluster_->handles().migrate({&what, 1}, to, where);
    if (to != cluster_->messages().rank()) foreign_tiles_.push_back(what.target);
  }
  owners_ = std::move(owners);
  *has_strays_ = false;
  padded_.clear();
  batches_.clear();
  halos_.reset();
  is_written_ = true;
}

void distributed_array::require_like(const distributed_array& first, const cluster_state& user,
                                     const label& loop) const {
  const auto refuse = [&](const std::string& reason) {
    misuse(loop.where, fmt::format("\"{}\" was given \"{}\", {}", loop.text, name_, reason));
  };
  const std::lock_guard held(submission_lock());
  if (&user != cluster_.get()) refuse("an array of another cluster");
  if (*has_strays_) refuse("whose tiles have migrated one by one; redistribute it first");
  if (!geometry_.has_tiles_of(first.geometry_)) {
    refuse(fmt::format("{}, and \"{}\", {}", describe_tiles(description()), first.name_,
                       describe_tiles(first.description())));
  }
  if (owners_ != first.owners_ && owners_->own_tiles != first.owners_->own_tiles)
    refuse(fmt::format("whose tiles have other owners than those of \"{}\"", first.name_));
}

void distributed_array::begin_loop(mode how, bool may_skip, std::source_location where) {
  const bool changes = how != mode::read;
  is_written_ = is_written_ || changes;
  const label loop("for_each", where);
  recording_state* const open = open_recording(cluster_->messages(), loop);
  if (open == nullptr) return let_go_of_copies(changes, may_skip, where);
  if (cluster_->messages().size() == 1) return;
  open->add_action(recorded_step::role::hint, loop, {}, [array = weak_from_this(), changes, may_skip, where] {
    if (const auto alive = array.lock()) alive->let_go_of_copies(changes, may_skip, where);
  });
}

void distributed_array::let_go_of_copies(bool changes, bool may_skip, std::source_location where) {
  const std::lock_guard held(submission_lock());
  // Any rank may own or reduce a child of a tile, which the tile's owner needs back.
  for (const std::size_t number : cluster_->families().partitioned_tiles(first_id_, geometry_.tile_count())) {
    cluster_->tasks().precede_owners_task(*tile(number, where), changes, label("for_each", where));
  }
  const auto let_go = [&](data* each) {
    membership& shared = membership_of(*each);
    const use copy{each, mode::read};
    // The owner's task ends a reduction, and its write outdates this rank's copy.
    if (shared.reducing || (changes && !shared.current().copies().holders().empty()))
      cluster_->handles().flush({&copy, 1}, where);
  };
  if (!may_skip) return void(std::ranges::for_each(foreign_tiles_, let_go));
  // An owner that skips a tile has no task to keep it in step with the other ranks.
  for (const auto& [number, handle] : tiles_) let_go(handle.get());
}

void distributed_array::refresh_ghosts(std::uint8_t processors, int priority, std::source_location where) {
  // A replay writes tiles without a word to this array.
  const std::uint64_t epoch = cluster_->runtime().recordings().epoch();
  // A recording may be replayed after any write.
  const bool is_recording = open_recording(cluster_->messages(), label("for_each", where)) != nullptr;
  using enum halo_exchange::staleness;
  const auto known = is_written_ || is_recording    ? known_to_all
                     : epoch != refreshed_in_epoch_ ? suspected_here
                                                    : unknown;
  halos(where).refresh(known, processors, priority, where);
  is_written_ = is_recording;
  refreshed_in_epoch_ = epoch;
}

halo_exchange& distributed_array::halos(std::source_location where) {
  return halos_ ? *halos_ : halos_.emplace(*this, where);
}

const tile_batches& distributed_array::batches(const batching& wanted, std::source_location where) {
  return batches_.try_emplace(wanted, *this, wanted, where).first->second;
}

distributed_array::padded_tile distributed_array::plan_padding(std::size_t tile, std::source_location where) {
  const array_description& about = description();
  coordinates extents = box_of(tile).extents;
  for (std::size_t d = 0; d != about.rank; ++d) extents[d] += 2 * about.ghosts.widths[d];
  padded_tile made{make_private(*cluster_, label(name_of(tile) + " with ghosts", where), about.element_bytes,
                                {extents.data(), about.rank}, cluster_->messages().rank()),
                   nullptr};
  made.fill = std::make_shared<region_copy>(*made.cells, about.rank);
  const std::vector<region> regions = geometry_.surroundings_of(tile).regions;
  for (const bool on_device : {false, true}) {
    auto each = regions.begin();
    for (region_source source : halos(where).locate(tile, regions, on_device)) {
      cell_layout to{0, packed_strides(extents, about.rank)};
      signed_coordinates counts{};
      for (std::size_t d = 0; d != about.rank; ++d) {
        source.layout.offset += each->along[d].first * source.layout.strides[d];
        to.offset += (each->along[d].first + static_cast<table_word>(about.ghosts.widths[d])) * to.strides[d];
        counts[d] = each->along[d].count;
      }
      made.fill->add(on_device, *source.handle, source.layout, to, counts);
      ++each;
    }
  }
  return made;
}

data* distributed_array::assemble(std::size_t tile, std::uint8_t processors, std::source_location where) {
  auto found = padded_.find(tile);
  if (found == padded_.end()) found = padded_.emplace(tile, plan_padding(tile, where)).first;
  region_copy::submit(found->second.fill, *cluster_, label("sidus::add_ghosts", where), processors, 0);
  return found->second.cells.get();
}

data& distributed_array::replica_for(const data& shared, std::size_t use, std::source_location where) {
  const std::span extents(shared.shape.extents(), shared.shape.rank());
  std::vector<std::size_t> key{use, shared.shape.element_bytes()};
  key.insert(key.end(), extents.begin(), extents.end());
  private_handle& kept = replicas_[key];
  if (!kept) {
    kept = make_private(*cluster_, label("a loop's copy of " + shared.name, where),
                        shared.shape.element_bytes(), extents, mpi::every_rank);
  }
  return *kept;
}

void refuse_empty_array(std::source_location where) { misuse(where, "the array is empty or moved-from"); }

array_pointer create_array(std::shared_ptr<cluster_state> cluster, const label& name,
                           const array_description& wanted, const mpi::owners& owners,
                           const std::optional<borrowed_storage>& storage) try {
  cluster->messages().require_open(name.where);
  return std::make_shared<distributed_array>(std::move(cluster), name, wanted, owners, storage);
} catch (const std::invalid_argument& mistake) {
  misuse(name.where, fmt::format("cannot create \"{}\": {}", name.text, mistake.what()));
}

array_pointer create_array_like(const std::shared_ptr<cluster_state>& cluster, const label& name,
                                const array_core& like) {
  if (&like.cluster() != cluster.get())
    misuse(name.where, fmt::format("cannot create \"{}\" like \"{}\", an array of another cluster", name.text,
                                   like.name()));
  return create_array(cluster, name, like.description(), door::make<mpi::owners>(like.owners()));
}

void redistribute_array(array_core& array, const mpi::owners& owners, std::source_location where) try {
  const message_port& port = array.cluster().messages();
  array.adopt(apply_rule(owners, static_cast<distributed_array&>(array).geometry(), port.rank(), port.size()),
              where);
} catch (const std::invalid_argument& mistake) {
  misuse(where, fmt::format("cannot redistribute \"{}\": {}", array.name(), mistake.what()));
}

}  // namespace sidus::detail
