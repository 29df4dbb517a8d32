#include "starpu/tasks/insertion.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include <fmt/format.h>

#include "starpu/core/configuration.hpp"
#include "starpu/tasks/labels.hpp"
#include "starpu/tasks/submission.hpp"

namespace sidus::detail::capi {
namespace {

template <class Item>
Item* resized_block(Item* block, std::size_t bytes, const char* function) {
  void* moved = std::realloc(block, bytes);
  if (moved == nullptr) refuse(function, fmt::format("there is no memory for {} bytes of arguments", bytes));
  return static_cast<Item*>(moved);
}

/// What a mode means for the order of tasks on this rank.
int without_hints(int how) {
  if ((how & STARPU_MPI_REDUX) != 0) return STARPU_RW | STARPU_COMMUTE;
  return how & ~(STARPU_SSEND | STARPU_LOCALITY | STARPU_NOPLAN | STARPU_NOFOOTPRINT);
}

starpu_data_access_mode stored_mode(int how) {
  return static_cast<starpu_data_access_mode>(without_hints(how) | (how & STARPU_NOFOOTPRINT));
}

bool has_own_modes(const starpu_codelet& codelet) {
  return codelet.nbuffers != STARPU_VARIABLE_NBUFFERS &&
         (codelet.nbuffers <= STARPU_NMAXBUFS || codelet.dyn_modes != nullptr);
}

/// A mode that the codelet leaves at 0 is taken from the call.
[[gnu::noinline]] void settle_mode(starpu_codelet& codelet, std::size_t index, int passed,
                                   const char* function) {
  starpu_data_access_mode& declared = STARPU_CODELET_GET_MODE(&codelet, index);
  if (declared == 0) declared = stored_mode(passed);
  if (without_hints(declared) == without_hints(passed)) return;
  refuse(function,
         fmt::format("buffer {} is passed with mode {}, but the codelet \"{}\" declares mode {}", index,
                     passed, codelet.name != nullptr ? codelet.name : "", static_cast<int>(declared)));
}

void match_mode(starpu_codelet& codelet, std::size_t index, int passed, const char* function) {
  if (passed != STARPU_CODELET_GET_MODE(&codelet, index)) settle_mode(codelet, index, passed, function);
}

/// The task has room.
void place_buffer(starpu_codelet* codelet, starpu_task& task, std::size_t index, starpu_data_descr buffer,
                  const char* function) {
  if (codelet == nullptr) refuse(function, "a task without a codelet has no buffers");
  if (index >= static_cast<unsigned>(codelet->nbuffers))
    refuse(function, fmt::format("there are more handles than the codelet's {} buffers", codelet->nbuffers));
  STARPU_TASK_GET_HANDLE(&task, index) = buffer.handle;
  if (has_own_modes(*codelet)) match_mode(*codelet, index, buffer.mode, function);
  if (task.dyn_modes != nullptr) {
    task.dyn_modes[index] = stored_mode(buffer.mode);
  } else if (index < STARPU_NMAXBUFS) {
    task.modes[index] = stored_mode(buffer.mode);
  }
}

}  // namespace

void arguments::check_count() const {
  if (codelet_ == nullptr || codelet_->nbuffers == STARPU_VARIABLE_NBUFFERS ||
      std::cmp_equal(codelet_->nbuffers, buffers_.size()))
    return;
  refuse(function_,
         fmt::format("the codelet \"{}\" has {} buffers, but {} handles are passed",
                     codelet_->name != nullptr ? codelet_->name : "", codelet_->nbuffers, buffers_.size()));
}

void* arguments::packed_values() const {
  if (value_bytes_ == 0) return nullptr;
  void* block = resized_block<void>(nullptr, packed_size(), function_);
  pack_into(block);
  return block;
}

bool arguments::insert_light() {
  if (task_ != nullptr || codelet_ == nullptr || buffers_.size() > STARPU_NMAXBUFS ||
      (value_bytes_ != 0 && argument_ != nullptr))
    return false;
  const std::span<const starpu_data_descr> passed = buffers();
  if (std::cmp_equal(codelet_->nbuffers, passed.size())) {
    const starpu_data_access_mode* declared = &STARPU_CODELET_GET_MODE(codelet_, 0);
    for (std::size_t index = 0; index != passed.size(); ++index) {
      if (passed[index].mode != declared[index]) settle_mode(*codelet_, index, passed[index].mode, function_);
    }
  } else {
    check_count();
  }
  if (packed_size() > most_carried_bytes) {
    argument_ = packed_values();
    argument_bytes_ = packed_size();
    owns_argument_ = true;
    value_bytes_ = 0;
  }
  const std::source_location where = task_site(file_, line_);
  work closure{.codelet = codelet_,
               .argument = argument_,
               .argument_bytes = argument_bytes_,
               .name = name_,
               .flops = flops_};
  if (value_bytes_ == 0)
    return submit_light(closure, owns_argument_ ? light_argument::owned : light_argument::borrowed, passed,
                        priority_, where);
  closure.argument = static_cast<argument_list*>(this);
  closure.argument_bytes = packed_size();
  return submit_light(closure, light_argument::carried, passed, priority_, where);
}

starpu_task* arguments::build() {
  check_count();
  starpu_task& made = task();
  task_ = nullptr;
  made.cl = codelet_;
  made.name = name_;
  made.file = file_;
  made.line = line_;
  made.priority = priority_;
  made.flops = flops_;
  if (argument_ != nullptr || argument_bytes_ != 0) {
    made.cl_arg = argument_;
    made.cl_arg_size = argument_bytes_;
    made.cl_arg_free = owns_argument_;
  }
  if (value_bytes_ != 0 && argument_ != nullptr) {
    remark(fmt::format("{}: STARPU_VALUE and STARPU_CL_ARGS cannot be mixed", function_));
    if (onto_ == nullptr) starpu_task_destroy(&made);
    return nullptr;
  }
  if (value_bytes_ != 0) {
    if (made.cl_arg_free) std::free(made.cl_arg);
    made.cl_arg = packed_values();
    made.cl_arg_size = packed_size();
    made.cl_arg_free = 1;
  }
  if (onto_ != nullptr) {
    std::free(std::exchange(made.dyn_handles, nullptr));
    std::free(std::exchange(made.dyn_modes, nullptr));
  }
  made.nbuffers = static_cast<int>(buffers_.size());
  if (int room = 0; made.nbuffers > STARPU_NMAXBUFS && codelet_ != nullptr)
    starpu_task_insert_data_make_room(codelet_, &made, &room, 0, made.nbuffers);
  for (std::size_t index = 0; const starpu_data_descr& each : buffers())
    place_buffer(codelet_, made, index++, each, function_);
  if (!after_.empty())
    starpu_task_declare_deps_array(&made, static_cast<unsigned>(after_.size()), after_.data());
  if (!ends_after_.empty())
    starpu_task_declare_end_deps_array(&made, static_cast<unsigned>(ends_after_.size()), ends_after_.data());
  if (end_holds_ != 0) starpu_task_end_dep_add(&made, end_holds_);
  return &made;
}

int arguments::insert() {
  if (insert_light()) return 0;
  starpu_task* made = build();
  if (made == nullptr) return -EINVAL;
  const int problem = submit_task(*made);
  if (problem != 0) starpu_task_destroy(made);
  return problem;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_task_insert(starpu_codelet* cl, ...) {
  va_list list;
  va_start(list, cl);
  arguments given(cl, list, __func__);
  va_end(list);
  return given.insert();
}

int starpu_task_insert_line(const char* file, int line, starpu_codelet* cl, ...) {
  va_list list;
  va_start(list, cl);
  arguments given(cl, list, "starpu_task_insert", nullptr, file, line);
  va_end(list);
  return given.insert();
}

int starpu_insert_task(starpu_codelet* cl, ...) {
  va_list list;
  va_start(list, cl);
  arguments given(cl, list, __func__);
  va_end(list);
  return given.insert();
}

starpu_task* starpu_task_build(starpu_codelet* cl, ...) {
  va_list list;
  va_start(list, cl);
  arguments given(cl, list, __func__);
  va_end(list);
  return given.build();
}

int starpu_task_set(starpu_task* task, starpu_codelet* cl, ...) {
  if (task == nullptr) refuse(__func__, "the task is NULL");
  va_list list;
  va_start(list, cl);
  arguments given(cl, list, __func__, task);
  va_end(list);
  return given.build() != nullptr ? 0 : -EINVAL;
}

void starpu_codelet_pack_args(void** cl_arg, size_t* cl_arg_size, ...) {
  va_list list;
  va_start(list, cl_arg_size);
  const arguments given(nullptr, list, __func__);
  va_end(list);
  *cl_arg = given.packed_values();
  *cl_arg_size = given.packed_size();
}

void starpu_task_insert_data_make_room(starpu_codelet* cl, starpu_task* task, int* allocated_buffers,
                                       int current_buffer, int room) {
  const int needed = current_buffer + room;
  if (needed <= STARPU_NMAXBUFS || needed <= *allocated_buffers) return;
  if (cl == nullptr) refuse(__func__, "a task without a codelet has no buffers");
  *allocated_buffers = std::max(needed, 2 * current_buffer);
  const auto grow = [&]<class Item>(Item*& many, const Item* few) {
    const bool is_new = many == nullptr;
    many = resized_block(many, sizeof(Item[1]) * static_cast<std::size_t>(*allocated_buffers),
                         "starpu_task_insert_data_make_room");
    if (is_new) std::copy_n(few, std::min(current_buffer, STARPU_NMAXBUFS), many);
  };
  grow(task->dyn_handles, task->handles);
  if (!has_own_modes(*cl)) grow(task->dyn_modes, task->modes);
}

void starpu_task_insert_data_process_arg(starpu_codelet* cl, starpu_task* task, int* allocated_buffers,
                                         int* current_buffer, int mode, starpu_data_handle_t handle) {
  if ((mode & STARPU_NONE) != 0) return;
  starpu_task_insert_data_make_room(cl, task, allocated_buffers, *current_buffer, 1);
  place_buffer(cl, *task, static_cast<std::size_t>((*current_buffer)++),
               {handle, static_cast<starpu_data_access_mode>(mode)}, __func__);
}

void starpu_task_insert_data_process_array_arg(starpu_codelet* cl, starpu_task* task, int* allocated_buffers,
                                               int* current_buffer, int count,
                                               starpu_data_handle_t* handles) {
  for (int index = 0; index < count; ++index)
    starpu_task_insert_data_process_arg(cl, task, allocated_buffers, current_buffer,
                                        declared_mode(cl, static_cast<std::size_t>(*current_buffer)),
                                        handles[index]);
}

void starpu_task_insert_data_process_mode_array_arg(starpu_codelet* cl, starpu_task* task,
                                                    int* allocated_buffers, int* current_buffer, int count,
                                                    starpu_data_descr* descrs) {
  for (int index = 0; index < count; ++index)
    starpu_task_insert_data_process_arg(cl, task, allocated_buffers, current_buffer, descrs[index].mode,
                                        descrs[index].handle);
}
