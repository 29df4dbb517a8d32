// Sidus beside the rest of a program. Each function shows one way in which they meet, and checks its result.

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#include <sidus/sidus.hpp>

namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "interop: %s is wrong\n", what);
  std::exit(1);
}

void use_openmp(sidus::runtime& rt) {
  std::vector<double> numbers(1000);
  std::iota(numbers.begin(), numbers.end(), 1.0);
  const auto x = rt.vector("x", numbers);
  const auto total = rt.value<double>("total");
  rt.submit("sum", sidus::cores(4), read(x), write(total),
            [](sidus::view<const double> values, double& result) {
              double sum = 0;
#pragma omp parallel for reduction(+ : sum) num_threads(sidus::team_size())
              for (std::size_t i = 0; i < values.size(); ++i) sum += values[i];
              result = sum;
            });
  require(*rt.acquire(read(total)) == 500'500, "the team's sum");
}

}  // namespace

int main() {
  sidus::runtime rt;
  use_openmp(rt);
  std::puts("all is right");
}
