#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>

#include "data/data.hpp"

namespace sidus::detail {

/// The program's memory that handles have borrowed, for the checking mode. Thread-safe.
class borrowed_memory {
 public:
  /// Throws `error` if the handle shares a byte with one that is listed. Blocks that only interleave, as the
  /// tiles of a matrix do, share none.
  void add(const data& fresh);
  /// Does nothing if it is not listed.
  void remove(const data& ending);

 private:
  std::mutex lock_;
  std::multimap<std::uintptr_t, const data*> by_start_;
  /// Where each handle starts, since its address may have changed by its end.
  std::map<const data*, decltype(by_start_)::iterator> listed_;
  std::size_t longest_span_ = 0;
};

}  // namespace sidus::detail
