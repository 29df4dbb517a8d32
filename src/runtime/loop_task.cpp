#include "runtime/loop_task.hpp"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>

#include <sidus/cuda.hpp>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

constexpr table_word parts_of(table_word whole, table_word part) { return (whole + part - 1) / part; }

/// Fewer points are not worth offering to another worker.
constexpr table_word least_points_in_piece = 256;

/// Cuts each tile along one dimension, and lets other workers steal halves of the pieces.
class tile_pieces final : public piece_runner {
 public:
  tile_pieces(const loop_task::job& job, const loop_operand* guide) : job_(job), guide_(guide) {
    const loop_space& space = job.space;
    table_word points = 1;
    for (std::size_t d = 0; d != space.rank; ++d) {
      points *= space.tile[d];
      // Cutting a later dimension keeps the rows long.
      if (space.tile[d] >= std::min(space.tile[cut_], static_cast<table_word>(job.pieces))) cut_ = d;
    }
    in_tile_ = std::max<table_word>(
        1, std::min({static_cast<table_word>(job.pieces), space.tile[cut_], points / least_points_in_piece}));
  }

  [[nodiscard]] std::size_t count() const override {
    return job_.space.tiles * static_cast<std::size_t>(in_tile_);
  }
  void run(const std::function<void(const loop_piece&)>& run_piece) const override {
    run_range(0, count(), run_piece);
  }

 private:
  // NOLINTNEXTLINE(misc-no-recursion): the depth is the logarithm of the count.
  void run_range(std::size_t begin, std::size_t end,
                 const std::function<void(const loop_piece&)>& run_piece) const {
    if (in_tile_ == 1 || !job_.shares_pieces || end - begin == 1) {
      for (std::size_t number = begin; number != end; ++number) run_one(number, run_piece);
      return;
    }
    const std::size_t middle = begin + (end - begin) / 2;
    const auto second_half = [&] { run_range(middle, end, run_piece); };
    auto* const offered = new call<void, decltype(second_half)>("for_each", second_half);
    const auto rest = door::make<future<void>>(offered);
    start_call(*job_.runtime, *offered);
    run_range(begin, middle, run_piece);
    rest.wait();
  }

  void run_one(std::size_t number, const std::function<void(const loop_piece&)>& run_piece) const {
    const loop_space& space = job_.space;
    loop_piece piece{number, number / static_cast<std::size_t>(in_tile_)};
    for (std::size_t d = 0; d != space.rank; ++d) {
      table_word first = space.first[d], last = space.last[d];
      if (guide_ != nullptr) {
        const table_word* const entry =
            guide_->table + static_cast<table_word>(piece.tile) * guide_->entry_words;
        first = std::max(first, entry[d]);
        last = std::min(last, entry[d] + entry[space.rank + d]);
      }
      const table_word part = static_cast<table_word>(number) % in_tile_, length = last - first;
      const auto start_of = [&](table_word which) {
        return first + length / in_tile_ * which + std::min(which, length % in_tile_);
      };
      piece.first[d] = d == cut_ ? start_of(part) : first;
      piece.last[d] = d == cut_ ? start_of(part + 1) : last;
      if (length <= 0 || piece.first[d] == piece.last[d]) return;
    }
    run_piece(piece);
  }

  const loop_task::job& job_;
  /// Any array of the loop, whose table has the tiles' boxes.
  const loop_operand* guide_;
  std::size_t cut_ = 0;
  table_word in_tile_ = 1;
};

template <processor Kind>
void run_loop_task(void* closure, void* queue, const binding* const* bindings) {
  const auto& job = *static_cast<const loop_task::job*>(closure);
  std::vector<void*> pointers(job.use_count);
  std::transform(bindings, bindings + job.use_count, pointers.begin(),
                 [](const binding* each) { return each->address; });
  std::vector<loop_operand> operands = job.operands;
  const loop_operand* guide = nullptr;
  auto table = job.tables.begin();
  for (std::size_t k = 0; k != operands.size(); ++k) {
    loop_operand& operand = operands[k];
    if (job.kinds[k] == operand_kind::handle) {
      // Strides may differ between the host and a device.
      std::copy_n(bindings[operand.first_pointer]->strides, operand.rank, operand.strides);
    } else if (job.kinds[k] != operand_kind::total) {
      if (Kind != processor::cpu)
        operand.table =
            static_cast<const table_word*>(pointers[table->use]) + (operand.table - table->words->data());
      ++table;
      guide = &operand;
    }
  }
  const loop_work work{job.space, operands.data(), pointers.data(), pointers.size()};
  if (Kind == processor::cpu) {
    job.code->run_on_cpus(work, tile_pieces(job, guide));
  } else if (job.space.launch.blocks() != 0) {
    job.code->launch(work, *static_cast<cuda_queue*>(queue));
  }
}

constexpr task_type describe_loop_task(bool on_cpus, bool on_cuda) {
  task_type type = describe_closure<loop_task::job>();
  type.origin = node_origin::cpp_program;
  if (on_cpus) type.bodies[static_cast<std::size_t>(processor::cpu)] = &run_loop_task<processor::cpu>;
  if (on_cuda) type.bodies[static_cast<std::size_t>(processor::cuda)] = &run_loop_task<processor::cuda>;
  return type;
}
constexpr task_type loop_on_cpus = describe_loop_task(true, false);
constexpr task_type loop_on_cuda = describe_loop_task(false, true);
constexpr task_type loop_anywhere = describe_loop_task(true, true);

launch_shape shape_launch(const loop_space& space, const label& name) {
  // A device wants this many threads before longer lines pay.
  constexpr table_word enough_threads = 1 << 18;
  constexpr table_word most_depth = 32, widest = 32, most_abreast = 16;
  constexpr table_word threads = launch_shape::threads, most_blocks = std::numeric_limits<int>::max();
  const std::size_t inner = space.rank - 1;
  const auto tiles = static_cast<table_word>(space.tiles);
  table_word points = tiles;
  for (std::size_t d = 0; d != space.rank; ++d) points *= space.tile[d];
  if (points == 0) return {.rows_of_tiles = 0};

  const table_word depth = std::clamp<table_word>(points / enough_threads, 1, most_depth);
  table_word width = threads, across = 1, blocks = parts_of(space.tile[0], threads * depth);
  if (inner != 0) {
    width = static_cast<table_word>(std::bit_ceil(static_cast<std::size_t>(std::min(space.tile[0], widest))));
    across = parts_of(space.tile[0], width);
    table_word lines = parts_of(space.tile[inner], depth);
    for (std::size_t d = 1; d != inner; ++d) lines *= space.tile[d];
    blocks = lines <= most_blocks ? across * parts_of(lines, threads / width) : most_blocks + 1;
  }
  if (blocks > most_blocks)
    misuse(name.where, fmt::format("\"{}\" has too many points in one tile for a CUDA kernel", name.text));
  const table_word in_row = parts_of(space.last[0] - space.first[0], space.tile[0]);
  const table_word abreast =
      std::max<table_word>(1, std::min({in_row, tiles, most_abreast, most_blocks / blocks}));
  const auto narrow = [](table_word number) { return static_cast<unsigned>(number); };
  return {narrow(width),  narrow(depth),   narrow(across),
          narrow(blocks), narrow(abreast), narrow(parts_of(tiles, abreast))};
}

}  // namespace

void throw_out_of_reach(const loop_operand& operand) {
  const auto listed = [&](const table_word* numbers) {
    return fmt::join(numbers, numbers + operand.rank, ", ");
  };
  if (operand.table == nullptr)
    throw error(
        fmt::format("the body reaches outside a handle whose extents are {}", listed(operand.extents)));
  if (std::ranges::count(operand.widths, 0) == max_rank)
    throw error(
        "the body reaches a neighbour in an array; give the array ghost cells, and read it with_ghosts()");
  throw error(
      fmt::format("the body reaches beyond an array's ghost cells, which have widths of {} and {} corners",
                  listed(operand.widths), operand.has_corners ? "have" : "no"));
}

void check_loop_uses(const loop_request& wanted) {
  for (const loop_use& one : wanted.uses) {
    for (const loop_use& other : wanted.uses) {
      if (&one == &other || one.handle.how == mode::read || one.array != other.array ||
          one.handle.target != other.handle.target)
        continue;
      misuse(
          wanted.name.where,
          fmt::format("\"{}\" writes its access number {} and names the same data again, so its points would "
                      "not be independent; use read_write() once, or write to other data",
                      wanted.name.text, &one - wanted.uses.data() + 1));
    }
  }
}

std::uint8_t processors_for(const engine& runtime, const loop_request& wanted) {
  unsigned kinds = runtime.workers().kinds() &
                   (bit(processor::cpu) | (wanted.code->has_cuda() ? bit(processor::cuda) : 0U));
  if (wanted.workers.pinned) kinds &= bit(wanted.workers.kind);
  if (wanted.workers.group != nullptr) kinds &= wanted.workers.group->kinds;
  return static_cast<std::uint8_t>(kinds);
}

loop_task::loop_task(engine& runtime, const loop_request& wanted, const loop_space& space,
                     std::uint8_t processors, std::size_t pieces)
    : wanted_(wanted), processors_(processors), job_{&runtime, wanted.code, space, pieces} {
  // Other workers could steal pieces from those that the program has chosen.
  const team* const group = wanted.workers.group;
  if (wanted.workers.pinned ||
      (group != nullptr && std::cmp_less(group->cpu_count, runtime.workers().count(processor::cpu))))
    job_.shares_pieces = false;
  job_.space.checks_all = runtime.checks() != nullptr;
  if ((processors & bit(processor::cuda)) != 0) job_.space.launch = shape_launch(space, wanted.name);
  job_.operands.reserve(wanted.uses.size());
  block_totals_.reserve(wanted.uses.size());
}

void loop_task::add_handle(use handle) {
  const layout& shape = handle.target->shape;
  loop_operand& operand = job_.operands.emplace_back();
  operand.first_pointer = static_cast<table_word>(uses_.size());
  operand.rank = shape.rank();
  std::copy_n(shape.extents(), shape.rank(), operand.extents);
  job_.kinds.push_back(handle.how == mode::reduce ? operand_kind::total : operand_kind::handle);
  uses_.push_back(handle);
  if (handle.how != mode::reduce || (processors_ & bit(processor::cuda)) == 0) return;
  block_totals_.push_back({shape.element_bytes(), 1, {job_.space.launch.blocks()}});
  uses_.push_back({nullptr, mode::scratch, &block_totals_.back()});
}

void loop_task::add_array(const loop_operand& operand, mode how, std::span<data* const> sources,
                          std::shared_ptr<const std::vector<table_word>> table, data* table_handle) {
  job_.operands.push_back(operand);
  job_.operands.back().first_pointer = static_cast<table_word>(uses_.size());
  job_.kinds.push_back(operand_kind::array);
  for (data* source : sources) uses_.push_back({source, how});
  job_.tables.push_back({std::move(table), uses_.size()});
  if (table_handle != nullptr) uses_.push_back({table_handle, mode::read});
}

submission loop_task::finish() {
  job_.use_count = uses_.size();
  const task_type& type = (processors_ & bit(processor::cuda)) == 0  ? loop_on_cpus
                          : (processors_ & bit(processor::cpu)) == 0 ? loop_on_cuda
                                                                     : loop_anywhere;
  return {wanted_.name, &type, &job_, uses_, wanted_.priority, wanted_.workers};
}

task submit_loop(engine& runtime, const loop_request& wanted) {
  runtime.pace().before_task(wanted.name);
  for (const loop_use& each : wanted.uses) runtime.factory().check(each.handle.target, wanted.name);
  check_loop_uses(wanted);
  loop_space space = wanted.space;
  if (!wanted.has_box) {
    const auto has_points = [](const loop_use& each) { return each.handle.target->shape.rank() != 0; };
    std::copy_n(std::ranges::find_if(wanted.uses, has_points)->handle.target->shape.extents(), space.rank,
                space.last);
  }
  // A loop may have a margin, and a kernel rounds up.
  constexpr table_word limit = table_word{1} << 60;
  for (table_word points = 1, d = 0; std::cmp_less(d, space.rank); ++d) {
    const bool fits =
        std::min(space.first[d], space.last[d]) > -limit && std::max(space.first[d], space.last[d]) < limit;
    space.tile[d] = fits ? std::max<table_word>(space.last[d] - space.first[d], 0) : 0;
    if (!fits || __builtin_mul_overflow(points, space.tile[d], &points) || points > limit)
      misuse(wanted.name.where,
             fmt::format("the box of \"{}\" reaches beyond 2^60 points", wanted.name.text));
  }
  // The count does not depend on the workers, so neither do the bits of a total.
  constexpr std::size_t pieces = 256;
  loop_task whole(runtime, wanted, space, processors_for(runtime, wanted), pieces);
  for (const loop_use& each : wanted.uses) whole.add_handle(each.handle);
  return runtime.submissions().submit(whole.finish());
}

}  // namespace sidus::detail
