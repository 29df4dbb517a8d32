#include <cblas.h>
#include <lapacke.h>

#include <cmath>

#include "routines.hpp"

// Ends the threads that OpenBLAS starts when it is loaded, which would spin on the workers' cores for a
// while. The reference is weak because builds of OpenBLAS without threads lack the function.
extern "C" [[gnu::weak]] int blas_thread_shutdown_();

namespace examples::cholesky {
namespace {

CBLAS_TRANSPOSE operation(transpose op) { return op == transpose::yes ? CblasTrans : CblasNoTrans; }

void potrf(tile a, sidus::view<int, 0> info) {
  const int order = blas_size(a.rows());
  *info = LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', order, a.data(), blas_size(a.ld()));
  // OpenBLAS lets a NaN pivot pass. One arises when an entry of an indefinite matrix's factor overflows.
  for (int i = 0; i != order && *info == 0; ++i) {
    if (std::isnan(a(i, i))) *info = i + 1;
  }
}

/// On some processors OpenBLAS solves at under half the rate at which it multiplies, so this halves the
/// columns until nearly all the work is in products.
void solve_columns(const_tile l, tile a, std::size_t first, std::size_t count) {
  constexpr std::size_t narrow = 32;
  if (count <= narrow) {
    return cblas_dtrsm(CblasColMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, blas_size(a.rows()),
                       blas_size(count), 1, &l(first, first), blas_size(l.ld()), &a(0, first),
                       blas_size(a.ld()));
  }
  const std::size_t half = count / 2;
  solve_columns(l, a, first, half);
  cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, blas_size(a.rows()), blas_size(count - half),
              blas_size(half), -1, &a(0, first), blas_size(a.ld()), &l(first + half, first),
              blas_size(l.ld()), 1, &a(0, first + half), blas_size(a.ld()));
  solve_columns(l, a, first + half, count - half);
}

void trsm(const_tile l, tile a) { solve_columns(l, a, 0, a.columns()); }

void syrk(const_tile a, tile c) {
  cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, blas_size(c.rows()), blas_size(a.columns()), -1,
              a.data(), blas_size(a.ld()), 1, c.data(), blas_size(c.ld()));
}

void gemm(const_tile a, const_tile b, tile c) {
  cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, blas_size(c.rows()), blas_size(c.columns()),
              blas_size(a.columns()), -1, a.data(), blas_size(a.ld()), b.data(), blas_size(b.ld()), 1,
              c.data(), blas_size(c.ld()));
}

void trsv(const_tile l, segment x, transpose op) {
  cblas_dtrsv(CblasColMajor, CblasLower, operation(op), CblasNonUnit, blas_size(l.rows()), l.data(),
              blas_size(l.ld()), x.data(), 1);
}

void gemv(const_tile a, const_segment x, segment y, transpose op) {
  // Some versions of OpenBLAS multiply the old y by zero, which keeps a NaN that happens to lie there.
  for (double& element : y) element = 0;
  cblas_dgemv(CblasColMajor, operation(op), blas_size(a.rows()), blas_size(a.columns()), 1, a.data(),
              blas_size(a.ld()), x.data(), 1, 1, y.data(), 1);
}

}  // namespace

const cpu_routines& load_cpu_routines() {
  openblas_set_num_threads(1);
  if (&blas_thread_shutdown_ != nullptr) blas_thread_shutdown_();
  static constexpr cpu_routines all{potrf, trsm, syrk, gemm, trsv, gemv};
  return all;
}

}  // namespace examples::cholesky
