// Any text is either refused with `std::runtime_error`, or gives finite entries in the lower triangle.

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "matrix_market.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::istringstream text(std::string(data, data + size));
  examples::memory_budget budget(16e6);
  try {
    const examples::listed_matrix matrix = examples::read_matrix_market(text, budget);
    const examples::range all{0, matrix.order()};
    matrix.for_each_entry(all, all, [&](const examples::entry& each) {
      if (each.column > each.row || !all.contains(each.row) || !std::isfinite(each.value)) std::abort();
    });
  } catch (const std::runtime_error&) {
    return 0;
  }
  return 0;
}
