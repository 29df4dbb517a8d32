#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <source_location>
#include <string_view>

#include <sidus/access.hpp>
#include <sidus/detail/export.hpp>
#include <sidus/handle.hpp>
#include <sidus/reduction.hpp>
#include <sidus/task.hpp>

namespace sidus::detail {

SIDUS_API int owner_of(const data* target) noexcept;

/// The tiles of a matrix, each created when it is first named.
class tiling;
struct SIDUS_API tiling_releaser {
  void operator()(tiling* tiles) const noexcept;
};
using tiling_pointer = std::unique_ptr<tiling, tiling_releaser>;

SIDUS_API data* tile_of(tiling* tiles, std::size_t row, std::size_t column, std::source_location where);
SIDUS_API int tile_owner(const tiling* tiles, std::size_t row, std::size_t column,
                         std::source_location where);
SIDUS_API std::size_t tile_count(const tiling* tiles, std::size_t dimension) noexcept;

struct rank_part {
  static constexpr part role = part::rank;
  rank_choice choice;
};

/// Tiles are dealt to a grid of ranks either one at a time, or in runs so long that each rank gets one.
struct tile_grid {
  int rows;
  int columns;
  bool in_blocks;
};

}  // namespace sidus::detail

namespace sidus::mpi {

/// The owner of replicated data.
inline constexpr int every_rank = -2;

/// Names data that spans the ranks of a cluster, without owning it.
template <class T, std::size_t Rank = 1>
class distributed_ref {
 public:
  /// The rank that keeps the value and runs the tasks that write it, or `every_rank`; -1 if empty.
  [[nodiscard]] int owner() const noexcept { return detail::owner_of(target_); }
  [[nodiscard]] std::string_view name() const noexcept { return detail::name_of(target_); }
  [[nodiscard]] std::size_t extent(std::size_t dimension) const noexcept {
    return detail::extent_of(target_, dimension);
  }

 protected:
  friend struct detail::door;
  friend detail::operand<T, Rank, true> sidus_operand(const distributed_ref& data) { return {data.target_}; }
  explicit distributed_ref(detail::data* target) : target_(target) {}

  detail::data* target_;
};

/// A handle with an owner, made by `cluster::distribute`. It ends its life as a `handle` does.
template <class T, std::size_t Rank = 1>
class distributed : public distributed_ref<T, Rank> {
 public:
  distributed() : distributed_ref<T, Rank>(nullptr) {}
  distributed(distributed&& other) noexcept : distributed() { *this = std::move(other); }
  distributed& operator=(distributed&& other) noexcept {
    state_ = std::move(other.state_);
    other.target_ = nullptr;
    this->target_ = state_.get();
    return *this;
  }
  ~distributed() = default;

 private:
  friend struct detail::door;
  explicit distributed(detail::data_pointer state)
      : distributed_ref<T, Rank>(state.get()), state_(std::move(state)) {}

  detail::data_pointer state_;
};

class cluster;

/// What `cluster::spawn` returns: a distributed value, which the rank that runs the task owns. Give it to
/// other tasks with `read`.
template <class T>
class future : public distributed<T, 0> {
 public:
  future() = default;

  /// Collective: waits for the task, and returns its value on every rank. Throws `task_error` on every rank
  /// if the task failed.
  [[nodiscard]] T get(std::source_location where = std::source_location::current()) const;
  /// As `task::cancel`, on the rank that runs the task.
  void cancel(std::source_location where = std::source_location::current()) const { producer_.cancel(where); }
  /// For `after`.
  operator task() const { return producer_; }

 private:
  friend class cluster;
  future(distributed<T, 0>&& value, cluster& home, const task& producer)
      : distributed<T, 0>(std::move(value)), home_(&home), producer_(producer) {}

  cluster* home_ = nullptr;
  task producer_;
};

/// Tile (i, j) belongs to rank `(i % rows) * columns + j % columns`.
struct block_cyclic {
  int rows = 1;
  int columns = 1;
};

/// Each rank of the grid gets one rectangle of neighbouring tiles, which suits stencils. Along a dimension
/// with `n` tiles and `p` ranks, tile `i` goes to rank `i * p / n`.
struct blocked {
  explicit blocked(int grid_rows, int grid_columns) : rows(grid_rows), columns(grid_columns) {}
  int rows;
  int columns;
};

/// How far, in tiles, the tasks of a loop reach from their own tile.
struct reach {
  std::size_t rows = 0;
  std::size_t columns = 0;
  /// Whether the last tile neighbours the first.
  bool periodic = false;
};

/// Names a distributed handle, so that ranks need not create their handles in one order, or create those that
/// they never use. No two live handles of a cluster may share one.
struct tag {
  explicit tag(std::int64_t number) : value(number) {}
  std::int64_t value;
};

/// Task parts that choose where it runs: on a rank, on the owner of a handle, or where the fewest bytes must
/// travel.
[[nodiscard]] inline detail::rank_part on_rank(int rank) {
  return {{detail::rank_choice::rule::named, rank}};
}
template <class T, std::size_t Rank>
[[nodiscard]] detail::rank_part on_owner_of(const distributed_ref<T, Rank>& data) {
  return {{detail::rank_choice::rule::owner, 0, detail::door::target(data)}};
}
inline constexpr detail::rank_part least_traffic{{detail::rank_choice::rule::traffic}};

/// A matrix cut into tiles, made by `cluster::matrix`. A tile costs nothing until it is named, and takes
/// memory only on the ranks that use it. The last tile of a row or a column may be smaller.
template <class T>
class tiled_matrix {
 public:
  tiled_matrix() = default;

  /// Valid while the matrix lives.
  distributed_ref<T, 2> operator()(std::size_t row, std::size_t column,
                                   std::source_location where = std::source_location::current()) const {
    return detail::door::make<distributed_ref<T, 2>>(detail::tile_of(state_.get(), row, column, where));
  }
  [[nodiscard]] int owner(std::size_t row, std::size_t column,
                          std::source_location where = std::source_location::current()) const {
    return detail::tile_owner(state_.get(), row, column, where);
  }
  [[nodiscard]] std::size_t tile_rows() const noexcept { return detail::tile_count(state_.get(), 0); }
  [[nodiscard]] std::size_t tile_columns() const noexcept { return detail::tile_count(state_.get(), 1); }

 private:
  friend struct detail::door;
  explicit tiled_matrix(detail::tiling_pointer state) : state_(std::move(state)) {}

  detail::tiling_pointer state_;
};

/// The three modes, for `cluster::submit`.
template <class T, std::size_t Rank>
[[nodiscard]] detail::access<const T, Rank, detail::mode::read, true> read(
    const distributed_ref<T, Rank>& data) {
  return {detail::door::target(data)};
}
template <class T, std::size_t Rank>
[[nodiscard]] detail::access<T, Rank, detail::mode::write, true> write(const distributed_ref<T, Rank>& data) {
  return {detail::door::target(data)};
}
template <class T, std::size_t Rank>
[[nodiscard]] detail::access<T, Rank, detail::mode::read_write, true> read_write(
    const distributed_ref<T, Rank>& data) {
  return {detail::door::target(data)};
}

// The rest take local and distributed handles alike.
using sidus::commute;
using sidus::read;
using sidus::read_write;
using sidus::reduce;
using sidus::scratch;
using sidus::write;

}  // namespace sidus::mpi

namespace sidus {
using mpi::read;
using mpi::read_write;
using mpi::write;
}  // namespace sidus
