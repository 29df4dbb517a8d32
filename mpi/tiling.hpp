#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "cluster_state.hpp"

namespace sidus::detail {

class tiling {
 public:
  tiling(std::shared_ptr<cluster_state> cluster, const label& name, std::size_t element_bytes,
         const std::array<std::size_t, 2>& size, const std::array<std::size_t, 2>& tile,
         mpi::block_cyclic grid);

  [[nodiscard]] std::size_t count(std::size_t dimension) const { return counts_[dimension]; }
  [[nodiscard]] int owner(std::size_t row, std::size_t column, std::source_location where) const;
  [[nodiscard]] data* tile(std::size_t row, std::size_t column, std::source_location where);

 private:
  std::shared_ptr<cluster_state> cluster_;
  std::string name_;
  std::source_location created_at_;
  std::size_t element_bytes_;
  std::array<std::size_t, 2> size_;
  std::array<std::size_t, 2> tile_;
  std::array<std::size_t, 2> counts_{};
  mpi::block_cyclic grid_;
  std::int64_t first_id_ = 0;

  std::mutex lock_;
  std::unordered_map<std::size_t, data_pointer> tiles_;
};

}  // namespace sidus::detail
