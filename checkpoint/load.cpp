// A load goes over the file twice. First each rank only sums its share, and the ranks compare the total with
// the stored checksums, so that a damaged file changes nothing. Then each reads its share into its tiles, and
// the ranks compare the sums again.

#include <fmt/core.h>

#include <cstring>
#include <optional>

#include "base/diagnostics.hpp"
#include "checksum.hpp"
#include "file_format.hpp"
#include "steps.hpp"

namespace sidus::detail::checkpoint {
namespace {

/// What the steps of one load share on one rank. The findings are each dataset's checksum.
class load_state {
 public:
  load_state(int rank, int ranks, std::vector<tiled_dataset> listed)
      : datasets(std::move(listed)),
        found(rank, datasets.size()),
        ranks_(static_cast<std::uint64_t>(ranks)),
        numbers_(datasets.size()) {}

  /// The first pass. It keeps the values of plain numbers.
  void open_and_sum(const std::filesystem::path& file) {
    found.attempt([&] {
      file_.emplace(file, shapes_of(datasets));
      for (std::size_t index = 0; index != datasets.size(); ++index) {
        for (const own_tile& tile : datasets[index].tiles) {
          read_and_sum(index, tile.box, [&](const tile_memory& slab) {
            if (datasets[index].number != nullptr)
              numbers_[index].assign(slab.address, slab.address + slab.element_bytes);
          });
        }
      }
    });
  }

  /// The second pass. Returns false if the tile has no proper value now.
  bool read_tile(std::size_t dataset, const tile_memory& tile) {
    bool is_read = false;
    found.attempt([&] {
      read_and_sum(dataset, tile.box, [&](const tile_memory& slab) {
        for_each_row(slab.box, [&](const coordinates& at) {
          std::memcpy(tile.address_of(at), slab.address_of(at), slab.box.extents[0] * slab.element_bytes);
        });
      });
      is_read = true;
    });
    return is_read;
  }

  /// On rank 0. The second pass leaves out the plain numbers.
  void compare(report& sum, bool with_numbers) const {
    for (std::size_t index = 0; index != datasets.size() && sum.problem.empty(); ++index) {
      const std::uint64_t copies = datasets[index].is_on_every_rank() ? ranks_ : 1;
      if ((with_numbers || datasets[index].number == nullptr) &&
          sum.numbers[index] != copies * (file_->stored_checksum(index) - checksum_seed)) {
        sum.problem = fmt::format("\"{}\" is damaged: its elements do not match their checksum",
                                  datasets[index].shape.name);
      }
    }
  }

  void assign_numbers() const {
    for (std::size_t index = 0; index != datasets.size(); ++index) {
      if (const stored_number* number = datasets[index].number)
        std::memcpy(number->variable, numbers_[index].data(), numbers_[index].size());
    }
  }

  const std::vector<tiled_dataset> datasets;
  findings found;
  /// The problem that the ranks have agreed on, after a pass.
  std::string verdict;

 private:
  void read_and_sum(std::size_t dataset, const tile_box& box,
                    const std::function<void(const tile_memory&)>& use) {
    const dataset_shape& shape = datasets[dataset].shape;
    std::vector<std::byte> buffer;
    for_each_slab(box, shape.element_bytes, [&](const tile_box& slab) {
      buffer.resize(volume(slab.extents) * shape.element_bytes);
      file_->read(dataset, slab, buffer.data());
      const tile_memory packed{slab, shape.element_bytes, buffer.data(), packed_strides(slab.extents)};
      found.add(dataset, checksum_of(shape, packed, slab));
      use(packed);
    });
  }

  const std::uint64_t ranks_;
  std::optional<file_reader> file_;
  std::vector<std::vector<std::byte>> numbers_;
};

void require_writable(const tiled_dataset& dataset, std::source_location where) {
  if ((dataset.number != nullptr && dataset.number->variable == nullptr) ||
      (dataset.whole != nullptr && dataset.whole->read_only))
    misuse(where, fmt::format("load cannot fill \"{}\", which is const or a temporary", dataset.shape.name));
}

}  // namespace
}  // namespace sidus::detail::checkpoint

namespace sidus::detail {

void load_datasets(mpi::cluster& world, const std::filesystem::path& file,
                   std::span<const erased_dataset> datasets, std::source_location where) {
  using namespace checkpoint;
  const label name("load", where);
  step_submitter steps(world, name);
  message_port& port = steps.cluster().messages();
  port.require_may_wait_for_messages(where);
  const std::filesystem::path path = absolute_path(file, name);
  const auto state =
      std::make_shared<load_state>(world.rank(), world.size(), list_tiles(steps.cluster(), datasets, name));
  for (const tiled_dataset& each : state->datasets) require_writable(each, where);

  const auto finish_pass = [&](std::span<const task> reads, bool is_first) {
    const task agreed = steps.add_up(
        state->datasets.size(), reads, [state] { return state->found.take(); },
        [state, is_first](report& sum) { state->compare(sum, is_first); },
        [state](const report& outcome) { state->verdict = outcome.problem; });
    const watched_wait watched(steps.cluster().runtime().stalls(), "hdf5::load()", where);
    port.wait_for(ref_of(agreed), where);
    if (state->verdict.empty()) return;
    misuse(where, fmt::format(
                      "cannot load \"{}\": {}{}", file.string(), state->verdict,
                      is_first ? "" : "; this came after the file was checked, so some data is overwritten"));
  };

  const task earlier = steps.last_save();
  const task summed = steps.run_here({&earlier, 1}, [state, path] { state->open_and_sum(path); });
  finish_pass({&summed, 1}, true);

  // Only its owner submits the write of a tile, so no other rank may be left with a copy.
  world.flush(where);
  std::vector<task> reads;
  for (std::size_t index = 0; index != state->datasets.size(); ++index) {
    if (state->datasets[index].number != nullptr) continue;
    const auto read_tile = [state, index](const tile_memory& tile) {
      if (!state->read_tile(index, tile))
        throw error("the load of a checkpoint has failed: " + state->found.problem());
    };
    steps.run_on_tiles(state->datasets[index], mode::write, {}, {state, &state->found}, read_tile, reads);
  }
  finish_pass(reads, false);
  state->assign_numbers();
}

}  // namespace sidus::detail
