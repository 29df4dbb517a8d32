// Checks a loop over arrays, starts its halos on their way, and chooses the shape of its tasks.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "arrays/distributed_array.hpp"
#include "arrays/loop_submitter.hpp"
#include "base/diagnostics.hpp"
#include "exec/copy_task.hpp"
#include "runtime/loop_task.hpp"

namespace sidus::detail {
namespace {

distributed_array& array_of(const loop_use& each) { return static_cast<distributed_array&>(*each.array); }
bool is_of_array(const loop_use& each) {
  return each.kind == operand_kind::array || each.kind == operand_kind::ghosted;
}

/// Returns the first array, which the others are like.
distributed_array& check_array_uses(cluster_state& cluster, const loop_request& wanted) {
  cluster.messages().require_open(wanted.name.where);
  distributed_array* first = nullptr;
  for (const loop_use& each : wanted.uses) {
    if (!is_of_array(each)) {
      cluster.validator().check_distributed({&each.handle, 1}, wanted.name);
    } else if (each.array != nullptr) {
      if (first == nullptr) first = &array_of(each);
      array_of(each).require_like(*first, cluster, wanted.name);
    } else {
      misuse(wanted.name.where,
             fmt::format("\"{}\" was given an empty or moved-from array", wanted.name.text));
    }
  }
  if (first == nullptr) misuse(wanted.name.where, fmt::format("\"{}\" was given no array", wanted.name.text));
  check_loop_uses(wanted);
  return *first;
}

/// Does what every rank must before it submits its own tasks.
void begin_array_loop(const loop_request& wanted, std::uint8_t copiers, bool may_skip) {
  for (const loop_use& each : wanted.uses) {
    if (is_of_array(each)) array_of(each).begin_loop(each.handle.how, may_skip, wanted.name.where);
    if (each.kind == operand_kind::ghosted)
      array_of(each).refresh_ghosts(copiers, raised(wanted.priority, 2), wanted.name.where);
  }
}

loop_space space_of(const loop_request& wanted, const distributed_array& first) {
  const array_description& about = first.description();
  loop_space space = wanted.space;
  bool covers_all = true;
  for (std::size_t d = 0; d != about.rank; ++d) {
    const auto extent = static_cast<table_word>(about.extents[d]);
    space.tile[d] = static_cast<table_word>(about.tile[d]);
    if (!wanted.has_box) space.last[d] = extent;
    if (std::min(space.first[d], space.last[d]) < 0 || std::max(space.first[d], space.last[d]) > extent) {
      misuse(wanted.name.where,
             fmt::format("the box of \"{}\" goes from {} to {} along dimension {}, where \"{}\" has {} cells",
                         wanted.name.text, space.first[d], space.last[d], d, first.name(), extent));
    }
    covers_all = covers_all && space.first[d] == 0 && space.last[d] == extent;
  }
  for (const loop_use& each : wanted.uses) {
    if (covers_all || each.handle.how != mode::write) continue;
    misuse(wanted.name.where,
           fmt::format("\"{}\" covers only a part of \"{}\", so it needs read_write() and not write()",
                       wanted.name.text, each.array->name()));
  }
  return space;
}

/// Small tiles share a task and large ones are cut, so that a large server has work for all its cores. The
/// number of workers does not count, so it changes no bit of a total.
task_shape shape_for_cpus(const distributed_array& first) {
  constexpr std::size_t enough_parts = 256, most_cells_in_batch = 1 << 17, least_cells_in_piece = 1 << 13;
  const std::size_t own = std::max<std::size_t>(first.dealt().own_tiles.size(), 1);
  std::size_t cells = 1;
  for (std::size_t d = 0; d != first.geometry().rank(); ++d) cells *= first.description().tile[d];
  return {processor::cpu, std::max<std::size_t>(1, std::min(most_cells_in_batch / cells, own / enough_parts)),
          std::max<std::size_t>(1, std::min(cells / least_cells_in_piece, enough_parts / own))};
}

/// Whether a kernel can count the cells of a tile and its ghosts in 32 bits.
bool has_small_tiles(const array_description& array) {
  double cells = 1;
  for (std::size_t d = 0; d != array.rank; ++d)
    cells *= static_cast<double>(array.tile[d] + 2 * array.ghosts.widths[d]);
  return cells <= std::numeric_limits<std::int32_t>::max();
}

/// A task gets as many tiles as one kernel can take, and leaves room on the device for the next. Empty if not
/// even one tile fits.
std::optional<task_shape> shape_for_cuda(const engine& runtime, const loop_request& wanted,
                                         const distributed_array& first) {
  const auto devices = static_cast<std::size_t>(runtime.workers().count(processor::cuda));
  const std::size_t room =
      runtime.workers().device_at(runtime.workers().memory_of(processor::cuda, 0)).room().total;
  const auto arrays = static_cast<std::size_t>(std::ranges::count_if(wanted.uses, is_of_array));
  for (std::size_t tiles = std::min(std::bit_ceil(first.dealt().own_tiles.size() / devices),
                                    std::bit_floor(most_kernel_pointers / arrays));
       ; tiles /= 2) {
    std::size_t pointers = 2 * wanted.uses.size(), bytes = 0;
    for (const loop_use& each : wanted.uses) {
      if (!is_of_array(each)) continue;
      const tile_batches& plan =
          array_of(each).batches({tiles, each.kind == operand_kind::ghosted, true}, wanted.name.where);
      if (!has_small_tiles(each.array->description())) return std::nullopt;
      pointers += plan.most_sources();
      bytes += plan.most_bytes();
    }
    if (pointers <= most_kernel_pointers && bytes <= (tiles == 1 ? room : room / 4))
      return {{processor::cuda, tiles}};
    if (tiles == 1) return std::nullopt;
  }
}

/// Returns what this rank's tasks name in place of a use of a handle.
use share_handle(cluster_state& cluster, distributed_array& first, const loop_request& wanted,
                 std::size_t index) {
  const use given = wanted.uses[index].handle;
  if (given.how == mode::reduce) cluster.tasks().open_reduction(given, wanted.name.where);
  if (given.how == mode::reduce || owner_of(given.target) == mpi::every_rank) return given;
  // Its owner would have to submit each task that reads a copy, but need not know of those on a replica.
  data& replica = first.replica_for(*given.target, index, wanted.name.where);
  copy_through([&](const submission& copy) { return cluster.tasks().submit(copy); }, replica, *given.target,
               wanted.name.where);
  return {&replica, mode::read};
}

}  // namespace

void submit_array_loop(cluster_state& cluster, const loop_request& wanted) {
  engine& runtime = cluster.runtime();
  distributed_array& first = check_array_uses(cluster, wanted);
  const loop_space space = space_of(wanted, first);
  // A rank without tiles makes its plans too, since those take ids.
  for (const loop_use& each : wanted.uses) {
    if (each.kind == operand_kind::ghosted) (void)array_of(each).halos(wanted.name.where);
  }
  const bool has_cuda = (processors_for(runtime, wanted) & bit(processor::cuda)) != 0;
  const task_shape shape =
      (has_cuda ? shape_for_cuda(runtime, wanted, first) : std::nullopt).value_or(shape_for_cpus(first));

  begin_array_loop(wanted, bit(shape.kind), false);
  loop_submitter tasks(cluster, wanted, shape);
  for (std::size_t k = 0; k != wanted.uses.size(); ++k) {
    const loop_use& each = wanted.uses[k];
    if (is_of_array(each)) {
      tasks.add(array_of(each).batches(
          {shape.tiles, each.kind == operand_kind::ghosted, shape.kind != processor::cpu},
          wanted.name.where));
    } else {
      tasks.add(share_handle(cluster, first, wanted, k));
    }
  }
  tasks.submit(space);
}

void visit_array_tiles(cluster_state& cluster, const label& name, std::span<const loop_use> uses,
                       const worker_choice& workers,
                       const std::function<void(const tile_box&, std::span<data* const>)>& visit) {
  const loop_request wanted{name, uses};
  const distributed_array& first = check_array_uses(cluster, wanted);
  std::uint8_t copiers = workers.pinned ? bit(workers.kind) : cluster.runtime().workers().kinds();
  if (workers.group != nullptr && !workers.pinned) copiers = workers.group->kinds;
  begin_array_loop(wanted, copiers, true);
  std::vector<data*> handles(uses.size());
  for (const std::size_t tile : first.own_tiles()) {
    std::ranges::transform(uses, handles.begin(), [&](const loop_use& each) {
      return each.kind == operand_kind::ghosted ? array_of(each).assemble(tile, copiers, name.where)
                                                : each.array->tile(tile, name.where);
    });
    visit(first.box_of(tile), handles);
  }
}

}  // namespace sidus::detail
