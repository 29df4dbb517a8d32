// One loop updates a vector and takes its norm. With nvcc, it runs on a GPU if that should be faster.

#include <cmath>
#include <cstdio>
#include <functional>

#include <sidus/for_each.hpp>

using sidus::cells, sidus::point;

int main() {
  sidus::runtime rt;
  const auto xs = rt.vector<double>("x", 1'000'000), ys = rt.vector<double>("y", 1'000'000);
  const auto squares = rt.value<double>("squares");
  const double a = 3;

  sidus::for_each(rt, "fill", write(xs), write(ys),
                  [] SIDUS_ANYWHERE(point<1> i, cells<double> x, cells<double> y) { x(i) = y(i) = 1; });
  sidus::for_each(rt, "axpy", read(xs), read_write(ys), reduce(squares, 0.0, std::plus{}),
                  [=] SIDUS_ANYWHERE(point<1> i, cells<const double> x, cells<double> y, double& sum) {
                    y(i) += a * x(i);
                    sum += y(i) * y(i);
                  });

  const double norm = std::sqrt(*rt.acquire(read(squares)));
  std::printf("the norm is %g\n", norm);
  return norm == 4000 ? 0 : 1;
}
