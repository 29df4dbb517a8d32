#pragma once

// A distributed array with its element type and its rank erased: what `mpi::array`, and the libraries above
// it, hand to the compiled code.
//
// Dimension 0 is contiguous. Tiles are numbered with dimension 0 counting fastest. Each is an ordinary
// distributed handle that holds its own cells and no ghosts, and is called "name(i,j,...)". Sidus notices
// whatever writes a tile through the cluster, so nobody has to say that ghosts are stale.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <sidus/detail/export.hpp>
#include <sidus/detail/loop_request.hpp>
#include <sidus/mpi/owners.hpp>

namespace sidus::mpi {

/// What the ghost cells beyond an array's ends hold.
enum class boundary : std::uint8_t {
  /// The cells at the other end.
  periodic,
  /// One given value.
  constant,
  /// The last cell: `a a a | a b c`.
  nearest,
  /// The last cells in reverse: `c b a | a b c`.
  mirror,
};

}  // namespace sidus::mpi

namespace sidus::detail {

class cluster_state;

/// What an element is, for code that stores or shows it.
enum class element_class : std::uint8_t { opaque, boolean, signed_integer, unsigned_integer, real, complex };

template <class T>
constexpr element_class class_of_element() {
  if constexpr (std::is_same_v<T, bool>) {
    return element_class::boolean;
  } else if constexpr (std::is_integral_v<T>) {
    return std::is_signed_v<T> ? element_class::signed_integer : element_class::unsigned_integer;
  } else if constexpr (requires(T number) { number.imag(); }) {
    return element_class::complex;
  } else {
    return std::is_floating_point_v<T> ? element_class::real : element_class::opaque;
  }
}

/// A number for each dimension. Those past the rank mean nothing.
using coordinates = std::array<std::size_t, max_rank>;

struct ghost_description {
  coordinates widths{};
  std::array<mpi::boundary, max_rank> boundaries{};
  bool corners = false;
  /// The element of a constant boundary. If this is empty, its bytes are 0.
  std::vector<std::byte> value{};
};

struct array_description {
  std::size_t element_bytes = 0;
  element_class element = element_class::opaque;
  std::size_t rank = 0;
  coordinates extents{};
  /// The last tile along a dimension may be smaller.
  coordinates tile{};
  ghost_description ghosts{};
  /// Whether the program sees the dimensions in reverse. Only the tiles' names depend on it here.
  bool row_major = false;
};

/// The program's memory for this rank's tiles, as `mpi::array_options::storage` describes it.
struct borrowed_storage {
  void* address = nullptr;
  coordinates extents{};
  coordinates strides{};
};

struct tile_box {
  coordinates first{};
  coordinates extents{};
};

/// Thread-safe, but for `adopt` and loops, which come from one thread at a time. What takes a `where` throws
/// `error` for a mistake.
class array_core {
 public:
  virtual ~array_core() = default;

  [[nodiscard]] virtual const std::string& name() const = 0;
  [[nodiscard]] virtual const array_description& description() const = 0;
  [[nodiscard]] virtual cluster_state& cluster() const = 0;
  [[nodiscard]] virtual bool is_borrowed() const = 0;

  /// How many tiles lie along each dimension.
  [[nodiscard]] virtual const coordinates& tile_counts() const = 0;
  [[nodiscard]] virtual std::size_t tile_number(std::span<const std::size_t> position,
                                                std::source_location where) const = 0;
  [[nodiscard]] virtual tile_box box_of(std::size_t tile) const = 0;
  [[nodiscard]] virtual int owner(std::size_t tile) const = 0;
  /// In rising order.
  [[nodiscard]] virtual std::vector<std::size_t> own_tiles() const = 0;
  /// Those that have a handle on this rank, in rising order.
  [[nodiscard]] virtual std::vector<std::size_t> named_tiles() const = 0;
  [[nodiscard]] virtual std::shared_ptr<const owner_map> owners() const = 0;
  /// The handle of any rank's tile, which is made when it is first named and lasts as long as the array.
  [[nodiscard]] virtual data* tile(std::size_t tile, std::source_location where) = 0;

  /// Moves the tiles to new owners. Every rank calls it, in its place among the tasks, and it never waits. It
  /// asks the maps only about the tiles that this rank has named, has or gets, and about their neighbours.
  virtual void adopt(std::shared_ptr<const owner_map> owners, std::source_location where) = 0;
};
using array_pointer = std::shared_ptr<array_core>;

/// Every rank creates the same arrays in the same order. Doing so sends nothing.
SIDUS_API array_pointer create_array(std::shared_ptr<cluster_state> cluster, const label& name,
                                     const array_description& wanted, const mpi::owners& owners,
                                     const std::optional<borrowed_storage>& storage = std::nullopt);
SIDUS_API array_pointer create_array_like(const std::shared_ptr<cluster_state>& cluster, const label& name,
                                          const array_core& like);
/// Gives an array new owners, as `array_core::adopt` does.
SIDUS_API void redistribute_array(array_core& array, const mpi::owners& owners, std::source_location where);

/// Submits this rank's tasks of a loop over arrays. Every rank calls it.
SIDUS_API void submit_array_loop(cluster_state& cluster, const loop_request& wanted);

/// Calls `visit` for each of this rank's tiles, with one handle for each use, all of which are of arrays.
/// Every rank calls it. `visit` submits ordinary tasks on those handles to the cluster, in the modes of the
/// uses. For a use with ghosts, the handle has the tile with fresh ghosts on every side; corners that the
/// array lacks hold no value. `workers` are those that may copy ghosts.
SIDUS_API void visit_array_tiles(cluster_state& cluster, const label& name, std::span<const loop_use> uses,
                                 const worker_choice& workers,
                                 const std::function<void(const tile_box&, std::span<data* const>)>& visit);

}  // namespace sidus::detail
