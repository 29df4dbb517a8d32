#include "ranks.hpp"

#include <algorithm>
#include <array>
#include <cstddef>

#include <fmt/core.h>
#include <sidus/mpi.hpp>

#include "memory_budget.hpp"

namespace examples {

std::optional<std::string> first_message(const std::optional<std::string>& mine) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  std::array<int, 2> lowest{mine ? rank : size, mine ? size : rank};
  MPI_Allreduce(MPI_IN_PLACE, lowest.data(), 2, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  const auto [first_with, first_without] = lowest;
  if (first_with == size) return std::nullopt;

  std::string text = mine.value_or("");
  auto length = static_cast<int>(text.size());
  MPI_Bcast(&length, 1, MPI_INT, first_with, MPI_COMM_WORLD);
  text.resize(static_cast<std::size_t>(length));
  MPI_Bcast(text.data(), length, MPI_CHAR, first_with, MPI_COMM_WORLD);
  return first_without == size ? text : fmt::format("rank {}: {}", first_with, text);
}

bool same_on_all_ranks(std::uint64_t value) {
  std::uint64_t first = value;
  MPI_Bcast(&first, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
  return sum_over_ranks(value == first ? 0 : 1) == 0;
}

int ranks_on_this_machine() {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  int size = 1;
  MPI_Comm_size(machine, &size);
  MPI_Comm_free(&machine);
  return size;
}

std::uint64_t sum_over_ranks(std::uint64_t term) {
  MPI_Allreduce(MPI_IN_PLACE, &term, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  return term;
}

void sum_over_ranks(std::span<double> terms) {
  constexpr std::size_t longest_message = std::size_t{1} << 27;  // MPI counts in an int.
  for (std::size_t first = 0; first < terms.size(); first += longest_message) {
    const auto count = static_cast<int>(std::min(longest_message, terms.size() - first));
    MPI_Allreduce(MPI_IN_PLACE, &terms[first], count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
}

void require_memory(double bytes, std::string_view what) {
  memory_budget budget(machine_memory_bytes() / ranks_on_this_machine());
  (void)all_or_none([&] {
    budget.take(bytes, what);
    return true;
  });
}

}  // namespace examples
