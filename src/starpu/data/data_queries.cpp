// What a handle's layout says of it, and what the program keeps with it.

#include <algorithm>
#include <cstdarg>

#include <fmt/format.h>

#include "starpu/data/handle.hpp"

namespace sidus::detail::capi {
namespace {

template <class Operation>
Operation required(Operation operation, const char* name, const char* function = __builtin_FUNCTION()) {
  if (operation == nullptr) refuse(function, fmt::format("the handle's layout has no {}", name));
  return operation;
}

}  // namespace

handle_state& pointed(starpu_data_handle_t handle, unsigned node, const char* function) {
  handle_state& state = checked(handle, function);
  const data* target = state.target;
  if (node == STARPU_MAIN_RAM && target != nullptr && target->is_array && !target->slow_path &&
      ((target->status | target->buffers) & data::on_host) != 0)
    state.bind(node, target->host);
  return state;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void* starpu_data_get_interface_on_node(starpu_data_handle_t handle, unsigned node) {
  if (node >= STARPU_MAXNODES)
    refuse(__func__, fmt::format("there is no memory node {}", static_cast<int>(node)));
  return checked(handle).descriptor(node);
}

starpu_data_interface_ops* starpu_data_get_interface_ops(starpu_data_handle_t handle) {
  return checked(handle).ops;
}
starpu_data_interface_id starpu_data_get_interface_id(starpu_data_handle_t handle) {
  return checked(handle).ops->interfaceid;
}
int starpu_data_get_home_node(starpu_data_handle_t handle) { return checked(handle).home; }

void* starpu_data_handle_to_pointer(starpu_data_handle_t handle, unsigned node) {
  if (starpu_data_test_if_allocated_on_node(handle, node) == 0) return nullptr;
  return pointed(handle, node).pointer_on(node);
}

void* starpu_data_get_local_ptr(starpu_data_handle_t handle) {
  return starpu_data_handle_to_pointer(handle, starpu_worker_get_local_memory_node());
}

size_t starpu_data_get_size(starpu_data_handle_t handle) {
  const auto size = checked(handle).ops->get_size;
  return size != nullptr ? size(handle) : 0;
}

size_t starpu_data_get_alloc_size(starpu_data_handle_t handle) {
  const auto size = checked(handle).ops->get_alloc_size;
  return size != nullptr ? size(handle) : starpu_data_get_size(handle);
}

starpu_ssize_t starpu_data_get_max_size(starpu_data_handle_t handle) {
  const auto size = checked(handle).ops->get_max_size;
  return size != nullptr ? static_cast<starpu_ssize_t>(size(handle)) : -1;
}

void starpu_data_print(starpu_data_handle_t handle, unsigned node, FILE* output) {
  const starpu_data_interface_ops& ops = *checked(handle).ops;
  char text[256] = "";
  if (ops.describe != nullptr)
    ops.describe(starpu_data_get_interface_on_node(handle, node), text, sizeof text);
  std::fprintf(output, "%s\t%s", ops.name != nullptr ? ops.name : "", text);
}

int starpu_data_pack_node(starpu_data_handle_t handle, unsigned node, void** packed, starpu_ssize_t* bytes) {
  return required(pointed(handle, node).ops->pack_data, "pack_data")(handle, node, packed, bytes);
}

int starpu_data_peek_node(starpu_data_handle_t handle, unsigned node, void* packed, size_t bytes) {
  return required(pointed(handle, node).ops->peek_data, "peek_data")(handle, node, packed, bytes);
}

int starpu_data_unpack_node(starpu_data_handle_t handle, unsigned node, void* packed, size_t bytes) {
  return required(pointed(handle, node).ops->unpack_data, "unpack_data")(handle, node, packed, bytes);
}

int starpu_data_pack(starpu_data_handle_t handle, void** packed, starpu_ssize_t* bytes) {
  return starpu_data_pack_node(handle, starpu_worker_get_local_memory_node(), packed, bytes);
}

int starpu_data_peek(starpu_data_handle_t handle, void* packed, size_t bytes) {
  return starpu_data_peek_node(handle, starpu_worker_get_local_memory_node(), packed, bytes);
}

int starpu_data_unpack(starpu_data_handle_t handle, void* packed, size_t bytes) {
  return starpu_data_unpack_node(handle, starpu_worker_get_local_memory_node(), packed, bytes);
}

void starpu_data_set_name(starpu_data_handle_t handle, const char* name) {
  if (name == nullptr) return;
  auto& state = checked(handle);
  (state.target != nullptr ? state.target->name : state.name) = name;
}

void starpu_data_set_coordinates_array(starpu_data_handle_t handle, unsigned dimensions, int coordinates[]) {
  checked(handle).coordinates.assign(coordinates, coordinates + dimensions);
}

void starpu_data_set_coordinates(starpu_data_handle_t handle, unsigned dimensions, ...) {
  std::vector<int>& coordinates = checked(handle).coordinates;
  coordinates.resize(dimensions);
  va_list list;
  va_start(list, dimensions);
  for (int& each : coordinates) each = va_arg(list, int);
  va_end(list);
}

unsigned starpu_data_get_coordinates_array(starpu_data_handle_t handle, unsigned dimensions,
                                           int coordinates[]) {
  const std::vector<int>& known = checked(handle).coordinates;
  const auto count = std::min(dimensions, static_cast<unsigned>(known.size()));
  std::copy_n(known.begin(), count, coordinates);
  return count;
}

void starpu_data_set_user_data(starpu_data_handle_t handle, void* user_data) {
  checked(handle).user_data = user_data;
}
void* starpu_data_get_user_data(starpu_data_handle_t handle) { return checked(handle).user_data; }
void starpu_data_set_sched_data(starpu_data_handle_t handle, void* sched_data) {
  checked(handle).sched_data = sched_data;
}
void* starpu_data_get_sched_data(starpu_data_handle_t handle) { return checked(handle).sched_data; }
