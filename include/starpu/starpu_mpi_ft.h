/* Checkpoints. As in a default build of StarPU, STARPU_USE_MPI_FT is undefined, and these give 0 and save
 * nothing. The first call says so. */
#ifndef SIDUS_STARPU_MPI_FT_H
#define SIDUS_STARPU_MPI_FT_H

#include <starpu.h>

SIDUS_BEGIN_C_API

typedef struct _starpu_mpi_checkpoint_template* starpu_mpi_checkpoint_template_t;

int starpu_mpi_checkpoint_init(void);
int starpu_mpi_checkpoint_shutdown(void);
int starpu_mpi_checkpoint_template_register(starpu_mpi_checkpoint_template_t* made, int id, int domain, ...);
int starpu_mpi_checkpoint_template_create(starpu_mpi_checkpoint_template_t* made, int id, int domain);
int starpu_mpi_checkpoint_template_add_entry(starpu_mpi_checkpoint_template_t* contents, ...);
int starpu_mpi_checkpoint_template_freeze(starpu_mpi_checkpoint_template_t* contents);
int starpu_mpi_checkpoint_template_submit(starpu_mpi_checkpoint_template_t contents, int priority);
int starpu_mpi_checkpoint_template_print(starpu_mpi_checkpoint_template_t contents);
int starpu_mpi_ft_turn_on(void);
int starpu_mpi_ft_turn_off(void);

SIDUS_END_C_API

#endif
