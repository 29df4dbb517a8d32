#include "starpu/tasks/argument_list.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include "starpu/tasks/labels.hpp"

namespace sidus::detail::capi {
namespace {

using callback_function = void (*)(void*);

}  // namespace

argument_list::argument_list(starpu_codelet* codelet, va_list list, const char* function, starpu_task* onto,
                             const char* file, int line)
    : function_(function),
      codelet_(codelet),
      onto_(onto),
      task_(onto),
      file_(file),
      line_(line),
      subject_(codelet != nullptr ? &describe : nullptr, this) {
  if (onto != nullptr) {
    name_ = onto->name;
    file_ = onto->file;
    line_ = onto->line;
    priority_ = onto->priority;
    flops_ = onto->flops;
  }
  va_list rest;
  va_copy(rest, list);
  parse(rest);
  va_end(rest);
}

label argument_list::describe(const void* list) {
  const auto& given = *static_cast<const argument_list*>(list);
  return {task_name(given.name_, given.codelet_), task_site(given.file_, given.line_)};
}

void argument_list::pack_into(void* block) const {
  char* next = static_cast<char*>(block);
  const auto append = [&next](const void* bytes, std::size_t size) {
    next = static_cast<char*>(std::memcpy(next, bytes, size)) + size;
  };
  const int count = static_cast<int>(values_.size());
  append(&count, sizeof count);
  for (const value& each : values_.all()) {
    append(&each.size, sizeof each.size);
    // With a constant size the copy is one instruction.
    if (each.size == 4) {
      append(each.bytes, 4);
    } else if (each.size == 8) {
      append(each.bytes, 8);
    } else if (each.size != 0) {
      append(each.bytes, each.size);
    }
  }
}

starpu_task& argument_list::task() {
  if (task_ == nullptr) task_ = starpu_task_create();
  return *task_;
}

void argument_list::drop_unused_task() {
  starpu_task_init(task_);
  starpu_task_destroy(task_);
}

inline void argument_list::add_buffer(starpu_data_handle_t handle, int how) {
  if ((how & STARPU_NONE) == 0) buffers_.push_back({handle, static_cast<starpu_data_access_mode>(how)});
}

void argument_list::note_rank() { buffers_before_rank = std::min(buffers_before_rank, buffers_.size()); }

// Libraries pass several keywords at every call with the value that means "none"; those cost nothing.
template <class List>
inline void argument_list::parse(List& list) {
  for (int keyword = take_keyword(list); keyword != 0; keyword = take_keyword(list)) {
    if (static_cast<unsigned>(keyword) < STARPU_ACCESS_MODE_MAX) [[likely]] {
      add_buffer(take_value<starpu_data_handle_t>(list), keyword);
      continue;
    }
    switch (keyword) {
      case STARPU_VALUE: {
        const void* bytes = take_value<const void*>(list);
        const std::size_t size = take_value<std::size_t>(list);
        if (bytes == nullptr && size != 0) refuse(function_, "a STARPU_VALUE is NULL");
        values_.push_back({bytes, size});
        value_bytes_ += sizeof size + size;
        break;
      }
      case STARPU_CL_ARGS:
      case STARPU_CL_ARGS_NFREE:
        argument_ = take_value<void*>(list);
        argument_bytes_ = take_value<std::size_t>(list);
        owns_argument_ = keyword == STARPU_CL_ARGS;
        break;
      case STARPU_DATA_ARRAY: {
        const starpu_data_handle_t* handles = take_value<starpu_data_handle_t*>(list);
        for (int count = take_number<int>(list); count > 0; --count)
          add_buffer(*handles++, declared_mode(codelet_, buffers_.size()));
        break;
      }
      case STARPU_DATA_MODE_ARRAY: {
        const starpu_data_descr* next = take_value<starpu_data_descr*>(list);
        for (int count = take_number<int>(list); count > 0; --count, ++next)
          add_buffer(next->handle, next->mode);
        break;
      }
      case STARPU_PRIORITY: priority_ = take_number<int>(list); break;
      case STARPU_NAME: name_ = take_value<const char*>(list); break;
      case STARPU_TASK_FILE: file_ = take_value<const char*>(list); break;
      case STARPU_TASK_LINE: line_ = take_number<int>(list); break;
      case STARPU_FLOPS: flops_ = take_number<double>(list); break;
      case STARPU_CALLBACK:
        if (const auto function = take_value<callback_function>(list);
            function != nullptr || task_ != nullptr)
          task().callback_func = function;
        break;
      case STARPU_POSSIBLY_PARALLEL:
        if (const unsigned flag = take_number<unsigned>(list); flag != 0 || task_ != nullptr)
          task().possibly_parallel = flag;
        break;
      case STARPU_TASK_SYNCHRONOUS:
        if (const int flag = take_number<int>(list); flag != 0 || task_ != nullptr)
          task().synchronous = flag != 0;
        break;
      case STARPU_EXECUTE_ON_WORKER:
        if (const int id = take_number<int>(list); id != -1) {
          task().execute_on_a_specific_worker = 1;
          task_->workerid = static_cast<unsigned>(id);
        }
        break;
      case STARPU_EXECUTE_ON_NODE:
        if (const int rank = take_number<int>(list); rank != -1) {
          execute_on_node = rank;
          note_rank();
        }
        break;
      case STARPU_EXECUTE_ON_DATA:
        execute_on_data = take_value<starpu_data_handle_t>(list);
        if (execute_on_data != nullptr) note_rank();
        break;
      case STARPU_NODE_SELECTION_POLICY: selection_policy = take_number<int>(list); break;
      default:
        if (keyword == pointer_list_keyword) {
          parse_pointers(*take_value<pointer_list*>(list));
        } else if (!parse_callback(keyword, list)) {
          parse_rare(keyword, list);
        }
    }
  }
}

void argument_list::parse_pointers(pointer_list& list) {
  function_ = list.function;
  parse(list);
  // In C this is an error that the call returns, which a subroutine cannot do.
  if (value_bytes_ != 0 && argument_ != nullptr)
    refuse(function_, "FSTARPU_VALUE and FSTARPU_CL_ARGS cannot be mixed");
}

template <class List>
bool argument_list::parse_callback(int keyword, List& list) {
  starpu_task& made = task();
  switch (keyword) {
    case STARPU_CALLBACK_WITH_ARG:
    case STARPU_CALLBACK_WITH_ARG_NFREE:
      made.callback_func = take_value<callback_function>(list);
      [[fallthrough]];
    case STARPU_CALLBACK_ARG:
    case STARPU_CALLBACK_ARG_NFREE:
      made.callback_arg = take_value<void*>(list);
      made.callback_arg_free = keyword == STARPU_CALLBACK_WITH_ARG || keyword == STARPU_CALLBACK_ARG;
      return true;
    case STARPU_PROLOGUE_CALLBACK:
      made.prologue_callback_func = take_value<callback_function>(list);
      return true;
    case STARPU_PROLOGUE_CALLBACK_ARG:
    case STARPU_PROLOGUE_CALLBACK_ARG_NFREE:
      made.prologue_callback_arg = take_value<void*>(list);
      made.prologue_callback_arg_free = keyword == STARPU_PROLOGUE_CALLBACK_ARG;
      return true;
    case STARPU_PROLOGUE_CALLBACK_POP:
      made.prologue_callback_pop_func = take_value<callback_function>(list);
      return true;
    case STARPU_PROLOGUE_CALLBACK_POP_ARG:
    case STARPU_PROLOGUE_CALLBACK_POP_ARG_NFREE:
      made.prologue_callback_pop_arg = take_value<void*>(list);
      made.prologue_callback_pop_arg_free = keyword == STARPU_PROLOGUE_CALLBACK_POP_ARG;
      return true;
    case STARPU_EPILOGUE_CALLBACK:
      made.epilogue_callback_func = take_value<callback_function>(list);
      return true;
    case STARPU_EPILOGUE_CALLBACK_ARG:
      made.epilogue_callback_arg = take_value<void*>(list);
      made.epilogue_callback_arg_free = 1;
      return true;
    default: return false;
  }
}

template <class List>
void argument_list::parse_rare(int keyword, List& list) {
  starpu_task& made = task();
  switch (keyword) {
    case STARPU_TAG: made.use_tag = 1; [[fallthrough]];
    case STARPU_TAG_ONLY: made.tag_id = take_number<starpu_tag_t>(list); break;
    case STARPU_EXECUTE_WHERE:
      made.where = static_cast<std::int32_t>(take_value<unsigned long long>(list));
      break;
    case STARPU_SCHED_CTX: made.sched_ctx = take_number<unsigned>(list); break;
    case STARPU_HYPERVISOR_TAG: made.hypervisor_tag = take_number<int>(list); break;
    case STARPU_WORKER_ORDER: made.workerorder = take_number<unsigned>(list); break;
    case STARPU_TASK_COLOR: made.color = static_cast<unsigned>(take_number<int>(list)); break;
    case STARPU_SEQUENTIAL_CONSISTENCY: made.sequential_consistency = take_number<unsigned>(list) != 0; break;
    case STARPU_HANDLES_SEQUENTIAL_CONSISTENCY:
      made.handles_sequential_consistency = take_value<unsigned char*>(list);
      break;
    case STARPU_TASK_PROFILING_INFO:
      made.profiling_info = take_value<starpu_profiling_task_info*>(list);
      break;
    case STARPU_TASK_NO_SUBMITORDER: made.no_submitorder = take_number<unsigned>(list) != 0; break;
    case STARPU_TASK_SCHED_DATA: made.sched_data = take_value<void*>(list); break;
    case STARPU_TRANSACTION: made.transaction = take_value<starpu_transaction*>(list); break;
    case STARPU_TASK_END_DEP: end_holds_ += take_number<int>(list); break;
    case STARPU_TASK_WORKERIDS:
      made.workerids_len = take_number<unsigned>(list);
      made.workerids = take_value<std::uint32_t*>(list);
      break;
    case STARPU_TASK_DEPS_ARRAY:
    case STARPU_TASK_END_DEPS_ARRAY: {
      std::span<starpu_task*>& predecessors = keyword == STARPU_TASK_DEPS_ARRAY ? after_ : ends_after_;
      if (!predecessors.empty()) refuse(function_, "each array of dependencies may be given only once");
      const unsigned count = take_number<unsigned>(list);
      predecessors = {take_value<starpu_task**>(list), count};
      break;
    }
    default:
      refuse(function_,
             fmt::format("{} is neither an access mode nor a keyword; does the list end with 0?", keyword));
  }
}

}  // namespace sidus::detail::capi
