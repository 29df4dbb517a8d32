#pragma once

// Checkpoints and output in HDF5. The library is libsidus-hdf5, and docs/checkpoints.md has the format.

#include <cstddef>
#include <filesystem>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <sidus/detail/array_core.hpp>
#include <sidus/detail/export.hpp>
#include <sidus/mpi.hpp>
#include <sidus/row_major.hpp>

namespace sidus::detail {

/// A plain number of the program's. A save reads `variable` if there is one, and otherwise `constant`.
struct stored_number {
  void* variable = nullptr;
  std::vector<std::byte> constant{};
};

/// A handle that is local, or else distributed.
struct stored_handle {
  data* target = nullptr;
  bool distributed = false;
};

/// A dataset with its types erased. An array knows its own elements, and the other sources are told.
struct erased_dataset {
  /// If this is empty, an array or a handle gives its own.
  std::string name;
  std::variant<array_core*, tiling*, stored_handle, stored_number> source;
  element_class element = element_class::opaque;
  std::size_t element_bytes = 0;
};

SIDUS_API task save_datasets(mpi::cluster& world, const std::filesystem::path& file,
                             std::span<const erased_dataset> datasets, std::source_location where);
SIDUS_API void load_datasets(mpi::cluster& world, const std::filesystem::path& file,
                             std::span<const erased_dataset> datasets, std::source_location where);

template <class T>
constexpr element_class class_of_stored() {
  if constexpr (std::is_enum_v<T>) {
    return class_of_element<std::underlying_type_t<T>>();
  } else {
    return class_of_element<std::remove_const_t<T>>();
  }
}

template <class T>
concept storable_number = class_of_stored<T>() != element_class::opaque;

template <class T, class Source>
erased_dataset erase_source(Source source) {
  return {{}, std::move(source), class_of_stored<T>(), element_bytes<T>()};
}

template <class Array>
  requires requires(const Array& data) { data.with_ghosts(); }
erased_dataset erase_dataset(const Array& data) {
  return {{}, door::inside(data)};
}
template <class T>
erased_dataset erase_dataset(const mpi::tiled_matrix<T>& data) {
  return detail::erase_source<T>(door::inside(data));
}
template <single Data>
erased_dataset erase_dataset(const Data& data) {
  using operand = decltype(sidus_operand(data));
  static_assert(operand::rank != 0 || !packable<typename operand::element>,
                "sidus: a packed value has no fixed shape, so cannot be a dataset; copy it into a vector");
  return detail::erase_source<typename operand::element>(
      stored_handle{sidus_operand(data).target, operand::distributed});
}
template <class Part>
erased_dataset erase_dataset(const compound<transposing_layout, Part>& data) {
  return detail::erase_dataset(data.template part<0>());
}

template <class Data>
concept storable = requires(const Data& data) { detail::erase_dataset(data); };

}  // namespace sidus::detail

namespace sidus::hdf5 {

/// Names what a file holds, or is to fill: an array, a tiled matrix, a handle or a plain number. It owns
/// nothing. Of a number, a local handle or a replicated one, rank 0's value is saved, and every rank loads
/// it.
class dataset {
 public:
  /// An array or a handle, under its own name.
  template <detail::storable Data>
  dataset(const Data& data) : parts_(detail::erase_dataset(data)) {}
  /// A name with slashes, such as "fields/u", makes groups.
  template <detail::storable Data>
  dataset(std::string_view name, const Data& data) : dataset(data) {
    parts_.name = name;
  }
  /// A variable, which can be saved or loaded.
  template <detail::storable_number T>
    requires(!std::is_const_v<T>)
  dataset(std::string_view name, T& variable)
      : parts_(detail::erase_source<T>(detail::stored_number{&variable})) {
    parts_.name = name;
  }
  /// A constant, which can only be saved.
  template <detail::storable_number T>
  dataset(std::string_view name, const T& constant) {
    const auto bytes = std::as_bytes(std::span(&constant, 1));
    parts_ = detail::erase_source<T>(detail::stored_number{nullptr, {bytes.begin(), bytes.end()}});
    parts_.name = name;
  }

 private:
  friend struct detail::door;
  detail::erased_dataset parts_;
};

/// Writes the datasets to one file, with the values that they have at this point among the tasks. Every rank
/// calls it alike, and it does not wait. The task ends, on every rank, when the whole file is on the disk
/// under its name. If it fails, or the job dies first, an earlier file of that name stays as it was.
inline task save(mpi::cluster& world, const std::filesystem::path& file, const std::vector<dataset>& datasets,
                 std::source_location where = std::source_location::current()) {
  std::vector<detail::erased_dataset> erased;
  erased.reserve(datasets.size());
  for (const dataset& each : datasets) erased.push_back(detail::door::parts(each));
  return detail::save_datasets(world, file, erased, where);
}
/// The same for one array or handle.
template <detail::storable Data>
task save(mpi::cluster& world, const std::filesystem::path& file, const Data& data,
          std::source_location where = std::source_location::current()) {
  return hdf5::save(world, file, std::vector<dataset>{data}, where);
}

/// Collective: fills the datasets from a file that `save` wrote, on any number of ranks and in any tiles, and
/// waits until they have their values. If the file is missing or damaged, or lacks a dataset of the same
/// name, shape and type, it throws `error` on every rank and changes nothing.
inline void load(mpi::cluster& world, const std::filesystem::path& file, const std::vector<dataset>& datasets,
                 std::source_location where = std::source_location::current()) {
  std::vector<detail::erased_dataset> erased;
  erased.reserve(datasets.size());
  for (const dataset& each : datasets) erased.push_back(detail::door::parts(each));
  detail::load_datasets(world, file, erased, where);
}
/// The same for one array or handle.
template <detail::storable Data>
void load(mpi::cluster& world, const std::filesystem::path& file, const Data& data,
          std::source_location where = std::source_location::current()) {
  hdf5::load(world, file, std::vector<dataset>{data}, where);
}

}  // namespace sidus::hdf5
