#pragma once

#include <memory>
#include <mutex>

#include "data/data.hpp"

namespace sidus::detail {

/// The program's memory that handles have borrowed. Adding or removing one of n handles takes about log n
/// steps, also when they are interleaved tiles. Thread-safe.
class SIDUS_INTERNAL borrowed_memory {
 public:
  borrowed_memory();
  ~borrowed_memory();

  /// Throws `error` if the handle shares a byte with one that is listed, unless both are read-only. Blocks
  /// that only interleave, as the tiles of a matrix do, share none.
  void add(data& fresh);
  /// Does nothing if it is not listed.
  void remove(const data& ending);

 private:
  struct tree;

  std::mutex lock_;
  std::unique_ptr<tree> writable_;
  /// These may overlap each other, so they would slow down the search among the others.
  std::unique_ptr<tree> read_only_;
};

}  // namespace sidus::detail
