#pragma once

// Counts the program's own blocking collectives on intra-communicators. Two ranks make the same series of
// those that include them both, so a rank that is in the n-th needs the other if that has entered fewer.
//
// The library defines those MPI functions, as MPI's profiling interface allows, and passes each call on to
// the next library that has it. If the program links MPI first, the counts stay 0.
//
// Ranks are those of MPI_COMM_WORLD, and counts wrap round.

#include <cstdint>
#include <span>
#include <thread>
#include <vector>

namespace sidus::detail {

/// It rises after the counts of `collectives_entered_with` have.
[[nodiscard]] std::uint32_t collectives_entered();
/// For each of those ranks, how many have included it.
[[nodiscard]] std::vector<std::uint32_t> collectives_entered_with(std::span<const int> ranks);

using collective_observer = void (*)(std::thread::id caller, std::span<const int> members);
/// From now on, while one of the collectives lasts long, another thread calls `look` several times a second,
/// with the thread that is in it and the ranks of its communicator.
void observe_long_collectives(collective_observer look);

}  // namespace sidus::detail
