// Hands views to code that knows nothing of Sidus. Tasks multiply a row-major matrix by a column-major one
// with Eigen, a band of rows each, and plain functions then work on parts of the product. Nothing is copied.

#include <Eigen/Core>
#include <cstddef>
#include <iostream>
#include <numeric>
#include <span>
#include <type_traits>

#include <sidus/row_major.hpp>
#include <sidus/sidus.hpp>

namespace {

template <class T, class Order>
auto as_eigen(sidus::view<T, 2, Order> a) {
  constexpr int order = std::is_same_v<Order, sidus::row_major> ? Eigen::RowMajor : Eigen::ColMajor;
  using matrix = Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, order>;
  using map =
      Eigen::Map<std::conditional_t<std::is_const_v<T>, const matrix, matrix>, 0, Eigen::OuterStride<>>;
  return map(a.data(), Eigen::Index(a.rows()), Eigen::Index(a.columns()), Eigen::Index(a.ld()));
}

double sum(std::span<const double> values) { return std::reduce(values.begin(), values.end()); }

void negate(std::span<double> values) {
  for (double& each : values) each = -each;
}

}  // namespace

int main() {
  constexpr std::size_t n = 48;
  constexpr std::size_t m = 20;
  // Small whole numbers, so that every sum is exact.
  Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> left(n, m);
  Eigen::MatrixXd right(m, n);
  std::iota(left.data(), left.data() + left.size(), -100);
  std::iota(right.data(), right.data() + right.size(), -300);

  sidus::runtime rt;
  const auto a =
      sidus::make_row_major(rt, "A", sidus::view<double, 2, sidus::row_major>(left.data(), {n, m}));
  const auto b = rt.matrix("B", right.data(), m, n, m);
  const auto c = sidus::make_row_major<double, 2>(rt, "C", {n, n});
  const auto row_sums = rt.vector<double>("row sums", n);

  const sidus::row_major_partition a_bands(rt, a, sidus::split::rows(4));
  const sidus::row_major_partition c_bands(rt, c, sidus::split::rows(4));
  for (std::size_t band = 0; band != a_bands.size(); ++band) {
    rt.submit("multiply", write(c_bands[band]), read(a_bands[band]), read(b),
              [](auto c, auto a, auto b) { as_eigen(c).noalias() = as_eigen(a).lazyProduct(as_eigen(b)); });
  }

  rt.submit("clear a block", read_write(c),
            [](auto c) { as_eigen(c.subview(sidus::slice(8, 4), sidus::slice(2, 6))).setZero(); });
  rt.submit("sum rows", read(c), write(row_sums), [](auto c, auto sums) {
    for (std::size_t i = 0; i != c.rows(); ++i) sums[i] = sum(c.subview(i, sidus::full_extent()));
  });
  rt.submit("negate", read_write(row_sums), negate);

  Eigen::MatrixXd expected = left.lazyProduct(right);
  expected.block(8, 2, 4, 6).setZero();
  const auto product = rt.acquire(read(c));
  const auto sums = rt.acquire(read(row_sums));
  const bool is_right = as_eigen(*product) == expected &&
                        Eigen::Map<const Eigen::VectorXd>(sums.data(), n) == -expected.rowwise().sum();
  std::cout << (is_right ? "all is right\n" : "the result is wrong\n");
  return is_right ? 0 : 1;
}
