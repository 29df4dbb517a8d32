// Checkpoints. A default build of StarPU has none either, so a program that asks for them runs without, and
// is told so once.

#include "layer.hpp"

namespace sidus::detail::capi {
namespace {

int save_nothing(starpu_mpi_checkpoint_template_t* made = nullptr) {
  static std::atomic<bool> has_said{false};
  if (!has_said.exchange(true) && rank_in_job() <= 0)
    warn("checkpoints are not offered, so nothing is saved");
  if (made != nullptr) *made = nullptr;
  return 0;
}

}  // namespace

SIDUS_BEGIN_C_API

int starpu_mpi_checkpoint_init() { return save_nothing(); }

int starpu_mpi_checkpoint_shutdown() { return 0; }

int starpu_mpi_checkpoint_template_register(starpu_mpi_checkpoint_template_t* made, int /*id*/,
                                            int /*domain*/, ...) {
  return save_nothing(made);
}

int starpu_mpi_checkpoint_template_create(starpu_mpi_checkpoint_template_t* made, int /*id*/,
                                          int /*domain*/) {
  return save_nothing(made);
}

int starpu_mpi_checkpoint_template_add_entry(starpu_mpi_checkpoint_template_t* /*contents*/, ...) {
  return save_nothing();
}

int starpu_mpi_checkpoint_template_freeze(starpu_mpi_checkpoint_template_t* /*contents*/) {
  return save_nothing();
}

int starpu_mpi_checkpoint_template_submit(starpu_mpi_checkpoint_template_t /*contents*/, int /*priority*/) {
  return save_nothing();
}

int starpu_mpi_checkpoint_template_print(starpu_mpi_checkpoint_template_t /*contents*/) {
  return save_nothing();
}

int starpu_mpi_ft_turn_on() { return save_nothing(); }

int starpu_mpi_ft_turn_off() { return 0; }

SIDUS_END_C_API

}  // namespace sidus::detail::capi
