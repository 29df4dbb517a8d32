/* Lower bounds on the run time are not offered. Whatever asks for one says so, once, and gets 0. */
#include <starpu.h>

#ifndef SIDUS_STARPU_BOUND_H
#define SIDUS_STARPU_BOUND_H

SIDUS_BEGIN_C_API

void starpu_bound_start(int with_dependencies, int with_priorities);
void starpu_bound_stop(void);
void starpu_bound_compute(double* bound, double* integer_bound, int integer);
void starpu_bound_print(FILE* output, int integer);
void starpu_bound_print_dot(FILE* output);
void starpu_bound_print_lp(FILE* output);
void starpu_bound_print_mps(FILE* output);

SIDUS_END_C_API

#endif
