#pragma once

// All the calls of HDF5. docs/checkpoints.md describes the format.
//
// To save, one rank has HDF5 lay out an empty file in memory, and every rank then writes its own bytes at the
// offsets that HDF5 chose. So HDF5 needs no MPI, and never meets a full disk. To load, each rank reads its
// own boxes through HDF5. Everything here throws `error` with the reason, and takes one lock for the process.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "dataset_shape.hpp"

namespace sidus::detail::checkpoint {

/// Where a dataset and its checksum lie in the file.
struct dataset_offsets {
  std::uint64_t elements = 0;
  std::uint64_t checksum = 0;
};

struct file_layout {
  /// The start of the file. It is written first, since elements may lie in its gaps.
  std::vector<std::byte> header;
  std::uint64_t file_bytes = 0;
  std::vector<dataset_offsets> offsets;
};

[[nodiscard]] file_layout lay_out_file(std::span<const dataset_shape> shapes);

/// The extents of the blocks in which the file keeps a dataset: the tiles' if that makes each tile one run of
/// bytes, and otherwise its own. Every block takes the room of a whole one, with dimension 0 counting
/// fastest.
[[nodiscard]] coordinates chunk_of(const dataset_shape& shape);

/// An open checkpoint.
class file_reader {
 public:
  /// Checks the file's version, and that it has datasets of these names, shapes and types.
  file_reader(const std::filesystem::path& file, std::span<const dataset_shape> shapes);
  ~file_reader();
  file_reader(const file_reader&) = delete;
  file_reader& operator=(const file_reader&) = delete;

  [[nodiscard]] std::uint64_t stored_checksum(std::size_t dataset) const;
  /// Reads a box as packed elements.
  void read(std::size_t dataset, const tile_box& box, std::byte* packed) const;

 private:
  struct open_objects;
  std::unique_ptr<open_objects> open_;
};

}  // namespace sidus::detail::checkpoint
