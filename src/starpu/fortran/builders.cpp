// Fortran cannot see into C's structures, so it allocates and fills them through these functions.

#include <fmt/core.h>

#include <algorithm>

#include "starpu/fortran/parameters.hpp"

namespace sidus::detail::capi::fortran {
namespace {

/// Puts a kernel or its flags in the first place that is still zero.
template <class Item>
void add_implementation(Item (&places)[STARPU_MAXIMPLEMENTATIONS], Item added,
                        const char* function = __builtin_FUNCTION()) {
  Item* const place = std::ranges::find(places, Item{});
  if (place == std::end(places))
    refuse(function,
           fmt::format("a codelet has at most {} for each kind of worker", STARPU_MAXIMPLEMENTATIONS));
  *place = added;
}

starpu_cpu_func_t required_kernel(starpu_cpu_func_t kernel, const char* function = __builtin_FUNCTION()) {
  if (kernel == nullptr) refuse(function, "the kernel is c_null_funptr");
  return kernel;
}

char kernel_flags_of(constant flags, const char* function = __builtin_FUNCTION()) {
  return static_cast<char>(
      bits_of(flags, STARPU_CUDA_ASYNC | SIDUS_RUN_AHEAD, "a flag such as FSTARPU_CUDA_ASYNC", function));
}

}  // namespace

SIDUS_BEGIN_C_API

// Configurations.

starpu_conf* fstarpu_conf_allocate() {
  auto* const conf = allocate<starpu_conf>();
  starpu_conf_init(conf);
  return conf;
}
void fstarpu_conf_free(starpu_conf* conf) { delete[] conf; }

void fstarpu_conf_set_sched_policy_name(starpu_conf* conf, const char* name) {
  required(conf, "conf").sched_policy_name = kept_text(name);
}
void fstarpu_conf_set_min_prio(starpu_conf* conf, int priority) {
  required(conf, "conf").global_sched_ctx_min_priority = priority;
}
void fstarpu_conf_set_max_prio(starpu_conf* conf, int priority) {
  required(conf, "conf").global_sched_ctx_max_priority = priority;
}
void fstarpu_conf_set_ncpu(starpu_conf* conf, int count) { required(conf, "conf").ncpus = count; }
void fstarpu_conf_set_ncuda(starpu_conf* conf, int count) { required(conf, "conf").ncuda = count; }
void fstarpu_conf_set_nopencl(starpu_conf* conf, int count) { required(conf, "conf").nopencl = count; }

// Codelets.

starpu_codelet* fstarpu_codelet_allocate() { return allocate<starpu_codelet>(); }
void fstarpu_codelet_free(starpu_codelet* cl) { delete[] cl; }

void fstarpu_codelet_add_cpu_func(starpu_codelet* cl, starpu_cpu_func_t kernel) {
  add_implementation(required(cl, "cl").cpu_funcs, required_kernel(kernel));
}
void fstarpu_codelet_add_cuda_func(starpu_codelet* cl, starpu_cuda_func_t kernel) {
  add_implementation(required(cl, "cl").cuda_funcs, required_kernel(kernel));
}
void fstarpu_codelet_add_opencl_func(starpu_codelet* cl, starpu_opencl_func_t kernel) {
  add_implementation(required(cl, "cl").opencl_funcs, required_kernel(kernel));
}
void fstarpu_codelet_add_cuda_flags(starpu_codelet* cl, constant flags) {
  add_implementation(required(cl, "cl").cuda_flags, kernel_flags_of(flags));
}
void fstarpu_codelet_add_opencl_flags(starpu_codelet* cl, constant flags) {
  add_implementation(required(cl, "cl").opencl_flags, kernel_flags_of(flags));
}

void fstarpu_codelet_add_buffer(starpu_codelet* cl, constant mode) {
  int& count = required(cl, "cl").nbuffers;
  if (count == STARPU_VARIABLE_NBUFFERS)
    refuse(__func__, "the codelet has a variable number of buffers, so each task gives their modes");
  if (count >= STARPU_NMAXBUFS)
    refuse(__func__, fmt::format("a codelet declares at most {} modes; for more buffers, call "
                                 "fstarpu_codelet_set_variable_nbuffers instead",
                                 STARPU_NMAXBUFS));
  cl->modes[count++] = mode_of(mode);
}
void fstarpu_codelet_set_variable_nbuffers(starpu_codelet* cl) {
  required(cl, "cl").nbuffers = STARPU_VARIABLE_NBUFFERS;
}
void fstarpu_codelet_set_nbuffers(starpu_codelet* cl, int count) {
  required(cl, "cl").nbuffers = static_cast<int>(count_of(count, "nbuffers"));
}

void fstarpu_codelet_set_name(starpu_codelet* cl, const char* name) {
  required(cl, "cl").name = kept_text(name);
}
void fstarpu_codelet_set_color(starpu_codelet* cl, unsigned color) { required(cl, "cl").color = color; }
void fstarpu_codelet_set_model(starpu_codelet* cl, starpu_perfmodel* model) {
  required(cl, "cl").model = model;
}
void fstarpu_codelet_set_energy_model(starpu_codelet* cl, starpu_perfmodel* model) {
  required(cl, "cl").energy_model = model;
}
void fstarpu_codelet_set_flags(starpu_codelet* cl, constant flags) {
  required(cl, "cl").flags = bits_of(
      flags,
      STARPU_CODELET_SIMGRID_EXECUTE | STARPU_CODELET_SIMGRID_EXECUTE_AND_INJECT | STARPU_CODELET_NOPLANS,
      "a flag of codelets");
}
void fstarpu_codelet_set_where(starpu_codelet* cl, constant where) {
  required(cl, "cl").where = static_cast<std::uint32_t>(
      bits_of(where, STARPU_WORKER_TO_MASK(STARPU_NARCH) - 1, "a mask of workers such as FSTARPU_CPU"));
}
void fstarpu_codelet_set_type(starpu_codelet* cl, constant type) {
  if (type < constant_of(STARPU_SEQ) || type > constant_of(STARPU_FORKJOIN))
    refuse(__func__, "the type is none of FSTARPU_SEQ, FSTARPU_SPMD and FSTARPU_FORKJOIN");
  required(cl, "cl").type = static_cast<starpu_codelet_type>(type);
}
/// -1 sets no limit.
void fstarpu_codelet_set_max_parallelism(starpu_codelet* cl, int most) {
  required(cl, "cl").max_parallelism =
      most == -1 ? INT_MAX : static_cast<int>(count_of(most, "max_parallelism"));
}

// Performance models.

starpu_perfmodel* fstarpu_perfmodel_allocate() { return allocate<starpu_perfmodel>(); }
void fstarpu_perfmodel_free(starpu_perfmodel* model) {
  if (model != nullptr) starpu_perfmodel_deinit(model);
  delete[] model;
}
void fstarpu_perfmodel_set_symbol(starpu_perfmodel* model, const char* symbol) {
  required(model, "model").symbol = kept_text(symbol);
}
void fstarpu_perfmodel_set_type(starpu_perfmodel* model, constant type) {
  if (type < constant_of(STARPU_HISTORY_BASED) || type > constant_of(STARPU_MULTIPLE_REGRESSION_BASED))
    refuse(__func__, "this is not a type of model such as FSTARPU_HISTORY_BASED");
  required(model, "model").type = static_cast<starpu_perfmodel_type>(type);
}

// The arrays that follow FSTARPU_DATA_ARRAY and FSTARPU_DATA_MODE_ARRAY.

starpu_data_handle_t* fstarpu_data_handle_array_alloc(int count) {
  return allocate<starpu_data_handle_t>(count_of(count, "nb"));
}
void fstarpu_data_handle_array_free(starpu_data_handle_t* handles) { delete[] handles; }
void fstarpu_data_handle_array_set(starpu_data_handle_t* handles, int index, starpu_data_handle_t handle) {
  (&required(handles, "handles"))[count_of(index, "i")] = handle;
}

starpu_data_descr* fstarpu_data_descr_array_alloc(int count) {
  return allocate<starpu_data_descr>(count_of(count, "nb"));
}
void fstarpu_data_descr_array_free(starpu_data_descr* descrs) { delete[] descrs; }
void fstarpu_data_descr_array_set(starpu_data_descr* descrs, int index, starpu_data_handle_t handle,
                                  constant mode) {
  (&required(descrs, "descrs"))[count_of(index, "i")] = {handle, mode_of(mode)};
}

starpu_data_descr* fstarpu_data_descr_alloc() { return allocate<starpu_data_descr>(); }
void fstarpu_data_descr_free(starpu_data_descr* descr) { delete[] descr; }
void fstarpu_data_descr_set(starpu_data_descr* descr, starpu_data_handle_t handle, constant mode) {
  required(descr, "descr") = {handle, mode_of(mode)};
}

SIDUS_END_C_API

}  // namespace sidus::detail::capi::fortran
