#include <starpu.h>

int starpu_seed(long seed) {
  return starpu_getenv_number_default("STARPU_RAND_SEED", static_cast<int>(seed));
}

void starpu_srand48(long seed) { srand48(starpu_seed(seed)); }
// NOLINTBEGIN(clang-analyzer-security.insecureAPI.rand): these are the generators that programs ask for.
double starpu_drand48() { return drand48(); }
long starpu_lrand48() { return lrand48(); }
double starpu_erand48(unsigned short state[3]) { return erand48(state); }
// NOLINTEND(clang-analyzer-security.insecureAPI.rand)

int starpu_srand48_r(long seed, starpu_drand48_data* buffer) { return srand48_r(starpu_seed(seed), buffer); }
int starpu_drand48_r(starpu_drand48_data* buffer, double* result) { return drand48_r(buffer, result); }
int starpu_lrand48_r(starpu_drand48_data* buffer, long* result) { return lrand48_r(buffer, result); }
int starpu_erand48_r(unsigned short state[3], starpu_drand48_data* buffer, double* result) {
  return erand48_r(state, buffer, result);
}
