// A save, in steps:
//
//  1. Rank 0 creates the partial file, once the cluster's last save is over, and tells the others its layout.
//  2. Each rank writes each of its tiles when the tile's turn comes, straight from the tile's memory.
//  3. Each rank flushes, and reports its checksums, how many elements it has written, and any problem.
//  4. Rank 0 writes the checksums and renames the file, or else removes it. Every rank hears which.

#include <fmt/format.h>

#include <array>
#include <string>

#include "base/diagnostics.hpp"
#include "checksum.hpp"
#include "file_format.hpp"
#include "partial_file.hpp"
#include "steps.hpp"

namespace sidus::detail::checkpoint {
namespace {

/// Gathers rows that follow each other in the file into few system calls.
class row_writer {
 public:
  /// With `owns_gaps`, nobody else writes between the rows, so it may fill short gaps with zeros.
  row_writer(const partial_file& file, bool owns_gaps) : file_(file), owns_gaps_(owns_gaps) {}

  void add(std::uint64_t offset, const std::byte* row, std::size_t bytes) {
    static constexpr std::array<std::byte, 4096> zeros{};
    if (offset != end_ && owns_gaps_ && !pieces_.empty() && offset - end_ <= zeros.size())
      append(zeros.data(), offset - end_);
    if (offset != end_) {
      write_pending();
      begin_ = end_ = offset;
    }
    append(row, bytes);
  }

  void write_pending() {
    file_.write(pieces_, begin_);
    pieces_.clear();
    begin_ = end_;
  }

 private:
  void append(const std::byte* first, std::size_t bytes) {
    if (pieces_.empty() ||
        static_cast<const std::byte*>(pieces_.back().iov_base) + pieces_.back().iov_len != first)
      pieces_.push_back({const_cast<std::byte*>(first), 0});
    pieces_.back().iov_len += bytes;
    end_ += bytes;
  }

  const partial_file& file_;
  const bool owns_gaps_;
  std::vector<iovec> pieces_;
  /// Where the pieces go in the file.
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
};

/// What the steps of one save share on one rank. Only `write_tile` runs on several threads at once.
class save_state {
 public:
  save_state(int rank, int ranks, const std::filesystem::path& file, std::vector<dataset_shape> shapes)
      : found(rank, 2 * shapes.size()), rank_(rank), ranks_(ranks), shapes_(std::move(shapes)), file_(file) {}

  /// The layout's numbers are these, and then each dataset's offset.
  enum layout_field : std::uint8_t { file_bytes, mark, fingerprint, first_offset };
  [[nodiscard]] std::size_t layout_numbers() const { return first_offset + shapes_.size(); }
  /// The findings are each dataset's checksum, and then each one's count of elements.
  [[nodiscard]] std::size_t found_numbers() const { return 2 * shapes_.size(); }

  /// On the program's thread, since the program may use an HDF5 that is not thread-safe.
  void lay_out() {
    found.attempt([&] { layout_ = lay_out_file(shapes_); });
  }

  report create() {
    report told;
    found.attempt([&] {
      const partial_file::identity made = file_.create(layout_.file_bytes);
      file_.write(layout_.header, 0);
      if (ranks_ > 1) file_.flush();
      told.numbers = {made.file_bytes, made.mark, own_fingerprint()};
      for (const dataset_offsets& each : layout_.offsets) told.numbers.push_back(each.elements);
    });
    told.problem = found.problem();
    return told;
  }

  void join(const report& layout) {
    offsets_.assign(layout.numbers.begin() + first_offset, layout.numbers.end());
    if (rank_ == 0) return;
    found.attempt([&] {
      // Rank 0's own problem comes first in the sum.
      if (!layout.problem.empty()) throw error(layout.problem);
      if (layout.numbers[fingerprint] != own_fingerprint())
        throw error("the datasets differ from rank 0's in their names, shapes, tiles or types");
      file_.join({layout.numbers[file_bytes], layout.numbers[mark]});
    });
  }

  void write_tile(std::size_t dataset, const tile_memory& tile) {
    found.attempt([&] {
      found.add(dataset, write_and_sum(shapes_[dataset], offsets_.at(dataset), tile));
      found.add(shapes_.size() + dataset, volume(tile.box.extents));
    });
  }

  report flush() {
    // Rank 0 flushes here too, so that it waits for its disk while the others do.
    found.attempt([&] { file_.flush(); });
    if (rank_ != 0) file_.abandon();
    return found.take();
  }

  void commit(report& sum) {
    if (sum.problem.empty()) {
      found.attempt([&] { write_checksums_and_rename(sum.numbers); });
      sum.problem = found.problem();
    }
    file_.abandon();
  }

  findings found;

 private:
  [[nodiscard]] std::uint64_t own_fingerprint() const {
    std::string text;
    for (const dataset_shape& each : shapes_) {
      text += fmt::format("{} {} {} {} {}\n", each.name, static_cast<int>(each.element), each.element_bytes,
                          fmt::join(each.extents, ","), fmt::join(each.tile, ","));
    }
    return std::hash<std::string>()(text);
  }

  /// Returns the tile's part of the checksum.
  [[nodiscard]] std::uint64_t write_and_sum(const dataset_shape& shape, std::uint64_t dataset_offset,
                                            const tile_memory& tile) const {
    // The disk starts on a large tile while the rest of it is still being copied.
    constexpr std::uint64_t flush_bytes = std::uint64_t{1} << 22;
    if (volume(tile.box.extents) == 0) return 0;
    const coordinates chunk = chunk_of(shape);
    coordinates chunk_counts{};
    coordinates chunk_position{};
    coordinates chunk_first{};
    for (std::size_t d = 0; d != max_rank; ++d) {
      chunk_counts[d] = (shape.extents[d] + chunk[d] - 1) / chunk[d];
      chunk_position[d] = tile.box.first[d] / chunk[d];
      chunk_first[d] = chunk_position[d] * chunk[d];
    }
    const coordinates strides = packed_strides(chunk);
    const std::size_t chunks_before = offset_of(chunk_position, packed_strides(chunk_counts));
    const auto offset_in_file = [&, origin = offset_of(chunk_first, strides)](const coordinates& at) {
      return dataset_offset +
             (chunks_before * volume(chunk) + offset_of(at, strides) - origin) * shape.element_bytes;
    };

    row_writer rows(file_, chunk == shape.tile);
    std::uint64_t sum = 0;
    std::uint64_t unflushed = offset_in_file(tile.box.first);
    std::uint64_t end = unflushed;
    for_each_slab(tile.box, shape.element_bytes, [&](const tile_box& slab) {
      sum += checksum_of(shape, tile, slab);
      const std::size_t row_bytes = slab.extents[0] * shape.element_bytes;
      for_each_row(slab, [&](const coordinates& at) {
        end = offset_in_file(at) + row_bytes;
        rows.add(end - row_bytes, tile.address_of(at), row_bytes);
      });
      rows.write_pending();
      if (end - unflushed < flush_bytes) return;
      file_.start_flush(unflushed, end - unflushed);
      unflushed = end;
    });
    if (end != unflushed) file_.start_flush(unflushed, end - unflushed);
    return sum;
  }

  void write_checksums_and_rename(std::span<const std::uint64_t> sums) {
    for (std::size_t index = 0; index != shapes_.size(); ++index) {
      const std::uint64_t written = sums[shapes_.size() + index];
      if (written != volume(shapes_[index].extents)) {
        throw error(fmt::format("the ranks have written {} elements of \"{}\", which has {}", written,
                                shapes_[index].name, volume(shapes_[index].extents)));
      }
      const std::uint64_t checksum = checksum_seed + sums[index];
      file_.write(std::as_bytes(std::span(&checksum, 1)), layout_.offsets[index].checksum);
    }
    file_.commit();
  }

  const int rank_;
  const int ranks_;
  const std::vector<dataset_shape> shapes_;
  partial_file file_;
  /// Only rank 0 has this.
  file_layout layout_;
  std::vector<std::uint64_t> offsets_;
};

}  // namespace
}  // namespace sidus::detail::checkpoint

namespace sidus::detail {

task save_datasets(mpi::cluster& world, const std::filesystem::path& file,
                   std::span<const erased_dataset> datasets, std::source_location where) {
  using namespace checkpoint;
  const label name("save", where);
  step_submitter steps(world, name);
  const std::filesystem::path path = absolute_path(file, name);
  const std::vector<tiled_dataset> listed = list_tiles(steps.cluster(), datasets, name);
  const auto state = std::make_shared<save_state>(world.rank(), world.size(), path, shapes_of(listed));
  if (world.rank() == 0) state->lay_out();

  const task earlier = steps.last_save();
  const task joined = steps.broadcast(
      state->layout_numbers(), {&earlier, 1}, [state] { return state->create(); },
      [state](const report& layout) { state->join(layout); });

  std::vector<task> writes{joined};
  for (std::size_t index = 0; index != listed.size(); ++index) {
    const auto write_tile = [state, index](const tile_memory& tile) { state->write_tile(index, tile); };
    const stored_number* const number = listed[index].number;
    if (number == nullptr) {
      steps.run_on_tiles(listed[index], mode::read, joined, {state, &state->found}, write_tile, writes);
    } else if (world.rank() == 0) {
      const auto* const bytes = number->variable != nullptr ? static_cast<const std::byte*>(number->variable)
                                                            : number->constant.data();
      std::vector<std::byte> value(bytes, bytes + listed[index].shape.element_bytes);
      writes.push_back(steps.run_here({&joined, 1}, [write_tile, value = std::move(value)]() mutable {
        write_tile({{{}, all_ones}, value.size(), value.data(), all_ones});
      }));
    }
  }

  task saved = steps.add_up(
      state->found_numbers(), writes, [state] { return state->flush(); },
      [state](report& sum) { state->commit(sum); },
      [file, where](const report& outcome) {
        if (!outcome.problem.empty())
          misuse(where, fmt::format("cannot save \"{}\": {}", file.string(), outcome.problem));
      });
  steps.set_last_save(saved);
  return saved;
}

}  // namespace sidus::detail
