/* The C library's 48-bit random numbers. Functions, because strict ISO C hides the originals. */
#include <starpu.h>

#ifndef SIDUS_STARPU_RAND_H
#define SIDUS_STARPU_RAND_H

SIDUS_BEGIN_C_API

/* STARPU_RAND_SEED if it is set, and otherwise `seed`. Both ways of seeding go through it. */
int starpu_seed(long seed);

void starpu_srand48(long seed);
double starpu_drand48(void);
long starpu_lrand48(void);
double starpu_erand48(unsigned short state[3]);

typedef struct drand48_data starpu_drand48_data;
int starpu_srand48_r(long seed, starpu_drand48_data* buffer);
int starpu_drand48_r(starpu_drand48_data* buffer, double* result);
int starpu_lrand48_r(starpu_drand48_data* buffer, long* result);
int starpu_erand48_r(unsigned short state[3], starpu_drand48_data* buffer, double* result);

SIDUS_END_C_API

#endif
