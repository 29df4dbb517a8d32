#pragma once

#include <atomic>

namespace sidus::detail {

/// A thread that finds more than `most` tasks unfinished waits, before it submits, until `least` are left.
/// It holds only while neither is negative.
struct submission_limit {
  std::atomic<int> least{-1};
  std::atomic<int> most{-1};
};

}  // namespace sidus::detail
