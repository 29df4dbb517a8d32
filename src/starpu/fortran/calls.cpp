// The C functions that Fortran cannot call as they are, because they are variadic or take an enumeration or a
// stream.

#include "starpu/fortran/calls.hpp"

#include <fmt/core.h>

#include <cstring>

#include "starpu/core/pointer_list.hpp"
#include "starpu/fortran/parameters.hpp"
#include "starpu/tasks/labels.hpp"

namespace sidus::detail::capi::fortran {

void require_inserted(int result, const starpu_codelet* codelet, const char* function) {
  if (result == 0) return;
  const std::string_view name = task_name(nullptr, codelet);
  if (result == -ENODEV) refuse(function, fmt::format("no worker can run the codelet \"{}\"", name));
  refuse(function, fmt::format("the task \"{}\" was not inserted: {}", name, std::strerror(-result)));
}

SIDUS_BEGIN_C_API

void fstarpu_task_insert(void* const* arguments) {
  auto* const codelet = static_cast<starpu_codelet*>(arguments[0]);
  pointer_list rest{arguments + 1, __func__};
  require_inserted(starpu_task_insert(codelet, pointer_list_keyword, &rest, 0), codelet);
}

/// Like `starpu_codelet_unpack_args`, it stops after the last value or at a null pointer.
void fstarpu_unpack_arg(void* packed, void* const* targets) {
  if (packed == nullptr) refuse(__func__, "the task has no packed values; pass some with FSTARPU_VALUE");
  int count = 0;
  std::memcpy(&count, packed, sizeof count);
  starpu_codelet_pack_arg_data state{};
  starpu_codelet_unpack_arg_init(&state, packed, SIZE_MAX);
  for (int index = 0; index != count && targets[index] != nullptr; ++index) {
    void* value = nullptr;
    std::size_t bytes = 0;
    starpu_codelet_pick_arg(&state, &value, &bytes);
    std::memcpy(targets[index], value, bytes);
  }
}

starpu_task* fstarpu_task_create_sync(starpu_data_handle_t handle, constant mode) {
  return starpu_task_create_sync(handle, mode_of(mode));
}

void fstarpu_task_declare_deps(starpu_task* task, int count, starpu_task* predecessor) {
  if (count != 0 && count != 1)
    refuse(__func__,
           fmt::format("ndeps is {}, but there is one task; use fstarpu_task_declare_deps_array", count));
  starpu_task_declare_deps_array(task, static_cast<unsigned>(count), &predecessor);
}

void fstarpu_data_acquire(starpu_data_handle_t handle, constant mode) {
  if (const int problem = starpu_data_acquire(handle, mode_of(mode)); problem != 0)
    refuse(__func__, std::strerror(-problem));
}

unsigned fstarpu_sched_ctx_create(int* workers, int count, const char* name, void* const* arguments) {
  pointer_list keywords{arguments, __func__};
  return starpu_sched_ctx_create(workers, count, name, pointer_list_keyword, &keywords, 0);
}

void fstarpu_sched_ctx_display_workers(unsigned context) {
  starpu_sched_ctx_display_workers(context, stderr);
}
void fstarpu_topology_print() { starpu_topology_print(stderr); }

constant fstarpu_worker_get_type(int worker) { return constant_of(starpu_worker_get_type(worker)); }
int fstarpu_worker_get_count_by_type(constant type) {
  return starpu_worker_get_count_by_type(worker_type_of(type));
}
unsigned fstarpu_worker_get_ids_by_type(constant type, int* workers, int capacity) {
  return starpu_worker_get_ids_by_type(worker_type_of(type), workers, count_of(capacity, "maxsize"));
}
int fstarpu_worker_get_by_type(constant type, int index) {
  return starpu_worker_get_by_type(worker_type_of(type), index);
}
int fstarpu_worker_get_by_devid(constant type, int device) {
  return starpu_worker_get_by_devid(worker_type_of(type), device);
}
void fstarpu_worker_get_type_as_string(constant type, char* text, std::size_t capacity) {
  std::snprintf(text, capacity, "%s", starpu_worker_get_type_as_string(worker_type_of(type)));
}

SIDUS_END_C_API

}  // namespace sidus::detail::capi::fortran
