#pragma once

// Counts the program's own blocking collectives on MPI_COMM_WORLD. Every rank makes the same series of those,
// so a rank that is in the n-th needs any rank that has entered fewer.
//
// The library defines those MPI functions, as MPI's profiling interface allows, and passes each call on to
// the next library that has it. If the program links MPI first, the count stays 0.

#include <cstdint>
#include <thread>

namespace sidus::detail {

/// It wraps round.
[[nodiscard]] std::uint32_t collectives_entered();

/// From now on, while one of the collectives lasts long, another thread calls `look` several times a second,
/// with the thread that is in it.
void observe_long_collectives(void (*look)(std::thread::id caller));

}  // namespace sidus::detail
