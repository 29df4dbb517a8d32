#include "random/c_detours.hpp"

#include "random/c_layout.hpp"

namespace sidus::test {
namespace {

void touch(starpu_data_handle_t data) {
  static starpu_codelet leave_alone = [] {
    starpu_codelet made;
    starpu_codelet_init(&made);
    made.name = "touch";
    made.cpu_funcs[0] = made.cuda_funcs[0] =
        made.opencl_funcs[0] = [](void** /*buffers*/, void* /*argument*/) {};
    made.cuda_flags[0] = made.opencl_flags[0] = STARPU_CUDA_ASYNC;
    made.nbuffers = STARPU_VARIABLE_NBUFFERS;
    return made;
  }();
  STARPU_CHECK_RETURN_VALUE(starpu_task_insert(&leave_alone, STARPU_RW, data, 0), "starpu_task_insert");
}

void cut_and_join(starpu_data_handle_t data, unsigned gather_node) {
  starpu_data_filter filter = block_filter(data, true, 2);
  starpu_data_partition(data, &filter);
  touch(starpu_data_get_child(data, 0));
  starpu_data_unpartition(data, gather_node);
}

void release_at_once(void* data) { starpu_data_release(static_cast<starpu_data_handle_t>(data)); }

}  // namespace

void take_detour(starpu_data_handle_t data, unsigned choice, bool may_block) {
  constexpr unsigned without_blocking = 3, in_all = 7;
  const unsigned node = choice / 21 % starpu_memory_nodes_get_count();
  switch (choice % (may_block ? in_all : without_blocking)) {
    case 0: return void(starpu_data_prefetch_on_node(data, node, 1));
    case 1: return void(starpu_data_acquire_cb(data, STARPU_RW, &release_at_once, data));
    case 2: return touch(data);
    case 3: return void(starpu_data_fetch_on_node(data, node, 0));
    case 4: return void(starpu_data_evict_from_node(data, node));
    case 5: return cut_and_join(data, node);
    default:
      starpu_data_acquire_on_node(data, static_cast<int>(node), STARPU_RW);
      return starpu_data_release_on_node(data, static_cast<int>(node));
  }
}

}  // namespace sidus::test
