#pragma once

// A rank's tiles of one array in batches, each of which is one task of a loop, with the table that tells the
// body where their cells are (sidus/detail/loop_work.hpp).
//
// The batches depend only on the rank's tiles and on their size, so all the arrays of a loop have the same.
// Tiles that touch another rank's are kept apart from the rest, which need not wait for a message.

#include <compare>
#include <memory>
#include <vector>

#include "arrays/private_handles.hpp"
#include "arrays/tile_core.hpp"
#include "runtime/loop_task.hpp"

namespace sidus::detail {

class distributed_array;

struct batching {
  /// The most tiles in a batch.
  std::size_t tiles = 1;
  bool with_ghosts = false;
  bool on_device = false;

  friend auto operator<=>(const batching&, const batching&) = default;
};

class tile_batches {
 public:
  struct batch {
    std::size_t first_entry = 0;
    std::size_t tiles = 0;
    /// The tiles, and then the other handles that have their ghosts.
    std::vector<data*> sources{};
    /// Where the messages are among those.
    std::vector<std::size_t> messages{};
    /// The points of its first tile, and their core.
    point_box whole{}, core{};
  };

  tile_batches(distributed_array& array, const batching& wanted, std::source_location where);

  [[nodiscard]] const std::vector<batch>& batches() const { return batches_; }
  [[nodiscard]] std::size_t most_sources() const { return most_sources_; }
  /// The most bytes that one batch's sources have.
  [[nodiscard]] std::size_t most_bytes() const { return most_bytes_; }
  /// A task that keeps to the core does not wait for the messages.
  void add_to(loop_task& task, std::size_t which, mode how, bool keeps_to_core) const;

 private:
  std::vector<batch> batches_;
  std::size_t most_sources_ = 0;
  std::size_t most_bytes_ = 0;
  loop_operand operand_;
  std::shared_ptr<const std::vector<table_word>> table_;
  private_handle table_for_devices_;
};

}  // namespace sidus::detail
