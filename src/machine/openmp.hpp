#pragma once

// The program's OpenMP runtime and MKL, if it has loaded them. Sidus itself links neither. Each function
// concerns the parallel regions that the calling thread opens, and does nothing without its library.

#include <functional>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

/// Both set the default number of threads, and return what to pass in order to undo that.
SIDUS_INTERNAL int exchange_openmp_threads(int count);
SIDUS_INTERNAL int exchange_mkl_threads(int count);

/// Calls a function, with its number, on each thread of a region of this size. OpenMP keeps those threads for
/// the next region, so this is how to bind them.
SIDUS_INTERNAL void on_openmp_threads(int count, const std::function<void(int thread)>& function);

}  // namespace sidus::detail
