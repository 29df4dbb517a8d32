#pragma once

// Which rank owns a tile, and which runs a task whose written data does not say.

#include <cstddef>
#include <utility>
#include <vector>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

/// How the tiles along one dimension are dealt to the ranks along it.
struct axis_distribution {
  std::size_t tiles = 0;
  std::size_t ranks = 1;
  bool in_blocks = false;

  [[nodiscard]] std::size_t rank_of(std::size_t tile) const;
  [[nodiscard]] bool is_near(std::size_t rank, std::size_t tile, std::size_t reach, bool periodic) const;
  /// In rising order, a rank's tiles and those within `reach` of them.
  [[nodiscard]] std::vector<std::size_t> near(std::size_t rank, std::size_t reach, bool periodic) const;
};

/// Chooses the rank that owns most of a task's data, so that the least travels.
class SIDUS_INTERNAL rank_choice_by_bytes {
 public:
  /// `bytes` would travel if this owner did not run the task.
  void add(int owner, std::size_t bytes);
  /// Ties go to the lowest owner. With no owner it is rank 0.
  [[nodiscard]] int best() const;

 private:
  /// In rising order of owner.
  std::vector<std::pair<int, std::size_t>> shares_;
};

}  // namespace sidus::detail
