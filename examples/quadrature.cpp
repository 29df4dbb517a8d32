// Adaptive quadrature: a recursion whose shape nobody knows before it runs.

#include <cmath>
#include <cstdio>

#include <sidus/sidus.hpp>

namespace {

/// It oscillates ever faster towards 0, so nearly all the work is at one end.
double f(double x) { return std::sin(1 / x) / (x * x); }

double simpson(double a, double b) { return (b - a) / 6 * (f(a) + 4 * f((a + b) / 2) + f(b)); }

double integrate(sidus::runtime& rt, double a, double b, double whole) {
  const double middle = (a + b) / 2;
  const double left = simpson(a, middle);
  const double right = simpson(middle, b);
  if (std::abs(left + right - whole) < 1e-12) return left + right;

  const sidus::future<double> first = rt.spawn("integrate", [&] { return integrate(rt, a, middle, left); });
  const double second = integrate(rt, middle, b, right);
  return first.get() + second;
}

}  // namespace

int main() {
  constexpr double a = 1e-3;
  constexpr double b = 1;
  const double exact = std::cos(1 / b) - std::cos(1 / a);
  sidus::runtime rt;

  const auto area = rt.spawn("integrate", [&] { return integrate(rt, a, b, simpson(a, b)); });
  const auto error =
      rt.spawn("compare", read(area), [exact](double found) { return std::abs(found - exact); });
  std::printf("adaptively: %.9f, which is off by %.1e\n", area.get(), error.get());

  // Equal steps need many times as many points.
  constexpr long steps = 4'000'000;
  constexpr double width = (b - a) / steps;
  const double sum = sidus::parallel_reduce(rt, "equal steps", 0, steps, 0.0, [](long step) {
    const double start = a + width * static_cast<double>(step);
    return simpson(start, start + width);
  });
  std::printf("in equal steps: %.9f\n", sum);

  const bool is_right = error.get() < 1e-7 && std::abs(sum - exact) < 1e-4;
  std::printf("the integral %s\n", is_right ? "is right" : "is WRONG");
  return is_right ? 0 : 1;
}
