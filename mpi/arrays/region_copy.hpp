#pragma once

// The task that gathers boxes of cells from several handles into one, on any kind of processor.

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "arrays/array_geometry.hpp"
#include "cluster/cluster_state.hpp"

namespace sidus::detail {

/// Where a box of cells lies in a handle, counted in elements. A stride may be 0 or negative.
struct cell_layout {
  table_word offset = 0;
  signed_coordinates strides{};
};

/// The strides of a handle's elements on the host, or in a device's packed copy.
[[nodiscard]] signed_coordinates strides_of(const data& target, bool on_device);

/// What to copy into one handle. Each box is added once for the host, and once for devices.
class region_copy {
 public:
  region_copy(data& target, std::size_t rank) : target_(&target), rank_(rank) {}

  void add(bool on_device, data& source, const cell_layout& from, const cell_layout& to,
           const signed_coordinates& extents);
  /// Each is listed once.
  [[nodiscard]] const std::vector<data*>& sources() const { return sources_; }

  /// Submits the copy to the cluster. `processors` has a bit for each kind that may run it.
  static void submit(std::shared_ptr<const region_copy> copy, cluster_state& cluster, const label& name,
                     std::uint8_t processors, int priority);

 private:
  struct job;
  /// Runs of bytes, which repeat along a few dimensions.
  struct box {
    struct repeat {
      table_word count, from_pitch, to_pitch;
    };
    std::size_t source;
    table_word from, to, run_bytes;
    std::vector<repeat> repeats{};
  };

  data* target_;
  std::size_t rank_;
  std::vector<data*> sources_;
  std::unordered_map<const data*, std::size_t> places_;
  std::vector<box> on_host_;
  std::vector<box> on_device_;
};

}  // namespace sidus::detail
