// The values that travel in a task's `cl_arg`: an int count, then a size_t length and the bytes of each.
// Nothing is aligned.

#include <algorithm>
#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <span>

#include <fmt/format.h>

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {
namespace {

template <class Number>
Number unaligned_number(const void* at) {
  Number number;
  std::memcpy(&number, at, sizeof number);
  return number;
}

void copy_value(void* to, const void* from, std::size_t size) {
  // With a constant size the copy is one instruction.
  if (size == 4) {
    std::memcpy(to, from, 4);
  } else if (size == 8) {
    std::memcpy(to, from, 8);
  } else if (size != 0) {
    std::memcpy(to, from, size);
  }
}

struct remaining_values {
  const char* next;
  int count;

  std::span<const char> take() {
    const std::span<const char> taken(next + sizeof(std::size_t), unaligned_number<std::size_t>(next));
    next = taken.data() + taken.size();
    --count;
    return taken;
  }
};

/// Callers often give no terminator, so no more pointers are read than there are values.
remaining_values unpack_into(const void* packed, va_list& targets, const char* function) {
  if (packed == nullptr) refuse(function, "the task has no packed values; pass some with STARPU_VALUE");
  remaining_values rest{static_cast<const char*>(packed) + sizeof(int), unaligned_number<int>(packed)};
  while (rest.count > 0) {
    void* target = va_arg(targets, void*);
    if (target == nullptr) break;
    const std::span<const char> bytes = rest.take();
    copy_value(target, bytes.data(), bytes.size());
  }
  return rest;
}

std::span<char> next_value(starpu_codelet_pack_arg_data& state, const char* function) {
  const std::size_t start = state.current_offset + sizeof(std::size_t);
  if (start > state.arg_buffer_size || state.nargs >= unaligned_number<int>(state.arg_buffer))
    refuse(function, fmt::format("there are only {} values", state.nargs));
  const auto size = unaligned_number<std::size_t>(state.arg_buffer + state.current_offset);
  if (size > state.arg_buffer_size - start) refuse(function, "the value runs past the end of the buffer");
  state.current_offset = start + size;
  ++state.nargs;
  return {state.arg_buffer + start, size};
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_codelet_unpack_args(void* cl_arg, ...) {
  va_list targets;
  va_start(targets, cl_arg);
  unpack_into(cl_arg, targets, __func__);
  va_end(targets);
}

void starpu_codelet_unpack_args_and_copyleft(void* cl_arg, void* rest, size_t rest_size, ...) {
  va_list targets;
  va_start(targets, rest_size);
  const remaining_values left = unpack_into(cl_arg, targets, __func__);
  va_end(targets);
  if (rest == nullptr || rest_size == 0) return;
  remaining_values end = left;
  while (end.count > 0) end.take();
  const auto bytes = static_cast<std::size_t>(end.next - left.next);
  if (sizeof(int) + bytes > rest_size)
    refuse(__func__, fmt::format("the other values need {} bytes, but the buffer has {}", sizeof(int) + bytes,
                                 rest_size));
  std::memmove(static_cast<char*>(rest) + sizeof(int), left.next, bytes);
  std::memcpy(rest, &left.count, sizeof(int));
}

void starpu_codelet_pack_arg_init(starpu_codelet_pack_arg_data* state) {
  starpu_codelet_unpack_arg_init(state, nullptr, 0);
}

void starpu_codelet_pack_arg(starpu_codelet_pack_arg_data* state, const void* value, size_t bytes) {
  const std::size_t end = state->current_offset + sizeof bytes + bytes;
  if (end > state->arg_buffer_size) {
    state->arg_buffer_size = std::max({end, 2 * state->arg_buffer_size, std::size_t{64}});
    void* grown = std::realloc(state->arg_buffer, state->arg_buffer_size);
    if (grown == nullptr) refuse(__func__, fmt::format("there is no memory for a value of {} bytes", bytes));
    state->arg_buffer = static_cast<char*>(grown);
  }
  std::memcpy(state->arg_buffer + state->current_offset, &bytes, sizeof bytes);
  copy_value(state->arg_buffer + end - bytes, value, bytes);
  state->current_offset = state->arg_buffer_used = end;
  ++state->nargs;
}

void starpu_codelet_pack_arg_fini(starpu_codelet_pack_arg_data* state, void** cl_arg, size_t* cl_arg_size) {
  if (state->arg_buffer != nullptr) std::memcpy(state->arg_buffer, &state->nargs, sizeof state->nargs);
  *cl_arg = state->arg_buffer;
  *cl_arg_size = state->arg_buffer_used;
}

void starpu_codelet_unpack_arg_init(starpu_codelet_pack_arg_data* state, void* cl_arg, size_t cl_arg_size) {
  *state = {static_cast<char*>(cl_arg), cl_arg_size, cl_arg_size, sizeof(int), 0};
}

void starpu_codelet_unpack_arg(starpu_codelet_pack_arg_data* state, void* value, size_t bytes) {
  const std::span<char> found = next_value(*state, __func__);
  if (found.size() != bytes)
    refuse(__func__, fmt::format("the value has {} bytes, not {}", found.size(), bytes));
  copy_value(value, found.data(), bytes);
}

void starpu_codelet_dup_arg(starpu_codelet_pack_arg_data* state, void** value, size_t* bytes) {
  const std::span<char> found = next_value(*state, __func__);
  *bytes = found.size();
  *value = std::malloc(std::max<std::size_t>(found.size(), 1));
  if (*value == nullptr) refuse(__func__, fmt::format("there is no memory for a value of {} bytes", *bytes));
  copy_value(*value, found.data(), found.size());
}

void starpu_codelet_pick_arg(starpu_codelet_pack_arg_data* state, void** value, size_t* bytes) {
  const std::span<char> found = next_value(*state, __func__);
  *value = found.data();
  *bytes = found.size();
}

void starpu_codelet_unpack_discard_arg(starpu_codelet_pack_arg_data* state) { next_value(*state, __func__); }
void starpu_codelet_unpack_arg_fini(starpu_codelet_pack_arg_data* state) { *state = {}; }
