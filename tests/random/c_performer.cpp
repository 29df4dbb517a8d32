#include <starpu.h>
#ifdef HAVE_MPI
#include <starpu_mpi.h>
#endif

#include <array>
#include <set>
#include <stdexcept>
#include <utility>
#include <vector>

#include <sidus/starpu.hpp>

#include "random/c_detours.hpp"
#include "random/c_layout.hpp"
#include "random/performer.hpp"
#include "starpu/core/session.hpp"

namespace sidus::test {
namespace {

view<word, 2> matrix_in(void* buffer) {
  const auto& matrix = *static_cast<starpu_matrix_interface*>(buffer);
  return {reinterpret_cast<word*>(matrix.ptr), {matrix.nx, matrix.ny}, {1, matrix.ld}};
}

/// The C API has no name for the queue of a simulated device.
template <class Queue>
Queue& queue_of_this_worker() {
  return *static_cast<Queue*>(detail::capi::worker_at(starpu_worker_get_id()).queue);
}

using blender = void (*)(void* out, void* a, void* b, word keep, word salt);

void blend_buffers_on_cpu(void* out, void* a, void* b, word keep, word salt) {
  blend_matrices(matrix_in(out), matrix_in(a), matrix_in(b), keep, salt);
}

void blend_buffers_on_cuda(void* out, void* a, void* b, word keep, word salt) {
  blend_on_cuda(queue_of_this_worker<cuda_queue>(), {matrix_in(out).data(), matrix_in(a).data(),
                                                     matrix_in(b).data(), matrix_in(out).size(), keep, salt});
}

void blend_buffers_on_opencl(void* out, void* a, void* b, word keep, word salt) {
  const auto seen = [](void* buffer) {
    const std::size_t one = 1;
    return opencl_view<word>({reinterpret_cast<void*>(STARPU_MATRIX_GET_DEV_HANDLE(buffer)), &one, &one});
  };
  queue_of_this_worker<opencl_queue>().launch(blend_program(), "blend", matrix_in(out).size(), seen(out),
                                              seen(a), seen(b), keep, salt);
}

template <blender Blend>
void blend_kernel(void** buffers, void* packed_step) {
  step task{};
  starpu_codelet_unpack_args(packed_step, &task);
  dawdle_if_slow(task);
  const bool has_room = task.what == action::update_through_scratch;
  if (has_room) Blend(buffers[3], buffers[1], buffers[2], 0, task.salt);
  Blend(buffers[0], buffers[has_room ? 3 : 1], buffers[2], keep_of(task.what), task.salt);
}

void fill_kernel(void** buffers, void* packed_step) {
  step task{};
  starpu_codelet_unpack_args(packed_step, &task);
  fill_matrix(matrix_in(buffers[0]), task.salt);
}

void zero_kernel(void** buffers, void* /*argument*/) {
  const view<word, 2> out = matrix_in(buffers[0]);
  for (std::size_t at = 0; at != out.size(); ++at) element(out, at) = 0;
}

void add_kernel(void** buffers, void* /*argument*/) {
  const view<word, 2> out = matrix_in(buffers[0]);
  const view<word, 2> part = matrix_in(buffers[1]);
  for (std::size_t at = 0; at != out.size(); ++at) element(out, at) += element(part, at);
}

starpu_codelet codelet_of(const char* name, starpu_cpu_func_t on_cpu, int buffers) {
  starpu_codelet made;
  starpu_codelet_init(&made);
  made.name = name;
  made.cpu_funcs[0] = on_cpu;
  made.nbuffers = buffers;
  return made;
}

void require_zero(int status, const char* function) {
  if (status != 0) throw error(std::string(function) + " gave " + std::to_string(status));
}

class starpu_performer final : public performer {
 public:
  starpu_performer(const program& whole, runtime& local)
      : program_(whole), scope_(local), handles_(whole.pieces.size()), is_cut_(whole.roots.size()) {
    const bool has_devices = local.workers(processor::cuda) + local.workers(processor::opencl) != 0;
    for (std::size_t index = 0; index != blends_.size(); ++index) {
      const auto where = has_devices ? static_cast<place>(index) : place::cpu;
      starpu_codelet& each = blends_[index] =
          codelet_of("blend", where != place::device ? &blend_kernel<blend_buffers_on_cpu> : nullptr,
                     STARPU_VARIABLE_NBUFFERS);
      if (where == place::cpu) continue;
      if (whole.seed % 2 == 0) each.model = &model_;
      each.cuda_funcs[0] = &blend_kernel<blend_buffers_on_cuda>;
      each.opencl_funcs[0] = &blend_kernel<blend_buffers_on_opencl>;
      each.cuda_flags[0] = each.opencl_flags[0] = STARPU_CUDA_ASYNC;
      if ((whole.seed / 2 + static_cast<unsigned>(where)) % 3 != 0)
        each.cuda_flags[0] = each.opencl_flags[0] = STARPU_CUDA_ASYNC | SIDUS_RUN_AHEAD;
    }
    model_.type = STARPU_HISTORY_BASED;
    model_.symbol = "blend";
    constexpr std::array policies{"eager", "prio", "lws", "ws", "random", "dmda", "dmdas"};
    if (whole.seed % 3 == 0) {
      context_ = starpu_sched_ctx_create(nullptr, -1, "other", STARPU_SCHED_CTX_POLICY_NAME,
                                         policies[whole.seed / 3 % policies.size()], 0);
    }
#ifdef HAVE_MPI
    if (is_distributed()) require_zero(starpu_mpi_init(nullptr, nullptr, 0), "starpu_mpi_init");
    if (is_distributed() && whole.seed % 5 == 0) starpu_mpi_cache_set(0);
#endif
  }
  ~starpu_performer() override {
#ifdef HAVE_MPI
    if (is_distributed()) starpu_mpi_shutdown();
#endif
    starpu_task_wait_for_all();
    if (context_ != 0) starpu_sched_ctx_delete(context_);
  }
  starpu_performer(const starpu_performer&) = delete;
  starpu_performer& operator=(const starpu_performer&) = delete;

  void create(std::size_t root, view<word, 2> memory) override {
    starpu_data_handle_t made = handles_[root] = matrix_like(root, memory);
    starpu_data_set_name(made, name_of(program_, root).c_str());
    starpu_data_set_reduction_methods(made, &add_, &zero_);
    if ((program_.seed + root) % 7 == 0)
      starpu_data_set_wt_mask(made, root % 2 == 0 ? 1U << STARPU_MAIN_RAM : ~0U);
#ifdef HAVE_MPI
    if (is_distributed()) starpu_mpi_data_register(made, next_message_tag_++, program_.roots[root].owner);
#endif
  }
  void end(std::size_t root) override {
    unpartition(root);
    gather_sum(root);
    program_.roots[root].borrowed || ++turns_ % 2 == 0 ? starpu_data_unregister(handles_[root])
                                                       : starpu_data_unregister_submit(handles_[root]);
  }
  void partition(std::size_t root) override {
    for (const cut& each : program_.roots[root].cuts) {
      starpu_data_filter filter = block_filter(handles_[each.parent], each.across == 1,
                                               static_cast<unsigned>(each.down * each.across));
      starpu_data_partition_plan(handles_[each.parent], &filter, &handles_[each.first_child]);
    }
    is_cut_[root] = true;
  }
  void unpartition(std::size_t root) override {
    const std::vector<cut>& cuts = program_.roots[root].cuts;
    for (auto each = cuts.rbegin(); is_cut_[root] && each != cuts.rend(); ++each) {
      starpu_data_partition_clean(handles_[each->parent], static_cast<unsigned>(each->down * each->across),
                                  &handles_[each->first_child]);
    }
    is_cut_[root] = false;
  }

  void submit(const step& next) override {
    starpu_data_handle_t out = handles_[next.out];
    if (!is_reduction(next.what)) gather_sum(next.out);
    if (is_blend(next.what) || next.what == action::copy) gather_sum(next.a);
    if (is_blend(next.what)) return blend(next);
    if (next.what == action::fill) return insert(fill_, next, STARPU_W, out);
    if (next.what == action::wont_use) return starpu_data_wont_use(out);
    if (is_distributed()) return move(next);
    if (next.what == action::discard)
      return next.salt % 2 == 0 ? starpu_data_invalidate_submit(out) : starpu_data_deinitialize_submit(out);
    if (next.what == action::copy)
      return require_zero(starpu_data_cpy(out, handles_[next.a], 1, nullptr, nullptr), "starpu_data_cpy");
    take_detour(out, next.salt, held_ == nullptr);
  }

  view<word, 2> acquire(const step& next) override {
    gather_sum(next.out);
    held_ = handles_[next.out];
    if (is_distributed()) move({.what = action::broadcast, .out = next.out});
    require_zero(starpu_data_acquire(held_, next.what == action::acquire_read    ? STARPU_R
                                            : next.what == action::acquire_write ? STARPU_W
                                                                                 : STARPU_RW),
                 "starpu_data_acquire");
    return matrix_in(starpu_data_get_interface_on_node(held_, STARPU_MAIN_RAM));
  }
  void let_go() override { starpu_data_release(std::exchange(held_, nullptr)); }
  void wait() override {
    for (starpu_data_handle_t each : std::exchange(kept_, {})) starpu_data_unregister_submit(each);
#ifdef HAVE_MPI
    if (is_distributed()) starpu_mpi_wait_for_all(MPI_COMM_WORLD);
#endif
    starpu_task_wait_for_all();
  }

 private:
  [[nodiscard]] bool is_distributed() const { return program_.kind.ranks > 1; }

  [[nodiscard]] starpu_data_handle_t matrix_like(std::size_t piece_index, view<word, 2> memory) const {
    const piece& shape = program_.pieces[piece_index];
    const bool is_lent = memory.size() != 0;
    starpu_matrix_interface matrix{};
    matrix.ptr = matrix.dev_handle = reinterpret_cast<std::uintptr_t>(memory.data());
    matrix.ld = static_cast<std::uint32_t>(is_lent ? memory.ld() : shape.rows);
    matrix.nx = static_cast<std::uint32_t>(shape.rows);
    matrix.ny = static_cast<std::uint32_t>(shape.columns);
    matrix.elemsize = sizeof(word);
    const int home = is_lent ? STARPU_MAIN_RAM : -1;
    starpu_data_handle_t made = nullptr;
    if (program_.has_own_layout) {
      starpu_data_register(&made, home, &matrix, &own_matrix_layout());
    } else {
      starpu_matrix_data_register(&made, home, matrix.ptr, matrix.ld, matrix.nx, matrix.ny, matrix.elemsize);
    }
    return made;
  }

  template <class... Words>
  void insert(starpu_codelet& code, const step& next, Words... words) {
#ifdef HAVE_MPI
    if (is_distributed()) {
      return require_zero(starpu_mpi_task_insert(MPI_COMM_WORLD, &code, words..., STARPU_VALUE, &next,
                                                 sizeof next, STARPU_PRIORITY, next.priority,
                                                 next.pinned ? STARPU_EXECUTE_ON_NODE : 0, next.rank, 0),
                          "starpu_mpi_task_insert");
    }
#endif
    if (next.salt % 4 != 0 && !next.after_previous) {
      return require_zero(
          starpu_task_insert(&code, words..., STARPU_VALUE, &next, sizeof next, STARPU_PRIORITY,
                             next.priority, STARPU_SCHED_CTX, next.salt % 3 != 0 ? context_ : 0, 0),
          "starpu_task_insert");
    }
    starpu_task* task = starpu_task_build(&code, words..., STARPU_VALUE, &next, sizeof next, 0);
    task->destroy = 1;
    task->priority = next.priority;
    if (next.where == place::cpu && next.salt % 5 == 0) {
      task->execute_on_a_specific_worker = 1;
      task->workerid = static_cast<unsigned>(starpu_worker_get_by_type(
          STARPU_CPU_WORKER, static_cast<int>(next.salt / 5 % starpu_cpu_worker_get_count())));
    }
    if (next.salt % 8 == 0) task->callback_func = [](void* /*argument*/) {};
    if (next.salt % 3 == 0 || next.after_previous) {
      task->use_tag = 1;
      task->tag_id = ++last_tag_;
      if (next.after_previous && last_tag_ > 1) starpu_tag_declare_deps(last_tag_, 1, last_tag_ - 1);
    }
    require_zero(starpu_task_submit(task), "starpu_task_submit");
  }

  void blend(const step& next) {
    gather_sum(next.b);
    if (next.what == action::update_through_temporary) return blend_through_temporary(next);
    const int how = next.what == action::write     ? STARPU_W
                    : next.what == action::commute ? STARPU_RW | STARPU_COMMUTE
                    : is_reduction(next.what)
                        ? (is_distributed() && program_.seed % 2 == 0 ? STARPU_MPI_REDUX : STARPU_REDUX)
                        : STARPU_RW;
    if (is_reduction(next.what) && is_distributed()) open_sums_.insert(next.out);
    starpu_data_handle_t room =
        next.what == action::update_through_scratch ? matrix_like(next.out, {}) : nullptr;
    insert(blends_[static_cast<std::size_t>(next.where)], next, how, handles_[next.out], STARPU_R,
           handles_[next.a], STARPU_R, handles_[next.b], room != nullptr ? STARPU_SCRATCH : STARPU_NONE,
           room);
    if (room != nullptr) starpu_data_unregister_submit(room);
  }

  void blend_through_temporary(const step& next) {
    starpu_data_handle_t temporary = matrix_like(next.out, {});
#ifdef HAVE_MPI
    if (is_distributed()) starpu_mpi_data_register(temporary, next_message_tag_++, next.rank);
#endif
    starpu_codelet& code = blends_[static_cast<std::size_t>(next.where)];
    insert(code, writer_of_temporary(next), STARPU_W, temporary, STARPU_R, handles_[next.a], STARPU_R,
           handles_[next.b]);
    insert(code, next, STARPU_RW, handles_[next.out], STARPU_R, temporary, STARPU_R, handles_[next.b]);
    next.keeps_temporary ? kept_.push_back(temporary) : starpu_data_unregister_submit(temporary);
  }

#ifdef HAVE_MPI
  /// Across ranks, it is for the program to end a reduction.
  void gather_sum(std::size_t root) {
    if (open_sums_.erase(root) != 0) starpu_mpi_redux_data(MPI_COMM_WORLD, handles_[root]);
  }

  void move(const step& next) {
    starpu_data_handle_t data = handles_[next.out];
    if (next.what == action::copy)
      starpu_mpi_data_cpy(data, handles_[next.a], MPI_COMM_WORLD, 1, nullptr, nullptr);
    if (next.what == action::prefetch)
      starpu_mpi_get_data_on_node_detached(MPI_COMM_WORLD, data, next.rank, nullptr, nullptr);
    if (next.what == action::migrate) starpu_mpi_data_migrate(MPI_COMM_WORLD, data, next.rank);
    if (next.what == action::broadcast) starpu_mpi_get_data_on_all_nodes_detached(MPI_COMM_WORLD, data);
    if (next.what == action::flush || next.what == action::discard)
      starpu_mpi_cache_flush(MPI_COMM_WORLD, data);
    if (next.what == action::discard) starpu_data_invalidate_submit(data);
  }
#else
  void gather_sum(std::size_t /*root*/) {}
  void move(const step& /*next*/) {}
#endif

  const program& program_;
  /// By `place`.
  std::array<starpu_codelet, 3> blends_{};
  starpu_codelet fill_ = codelet_of("fill", &fill_kernel, STARPU_VARIABLE_NBUFFERS);
  starpu_codelet zero_ = codelet_of("zero", &zero_kernel, 1);
  starpu_codelet add_ = codelet_of("add", &add_kernel, 2);
  starpu_perfmodel model_{};
  const starpu::scope scope_;
  /// A second one, for some of the tasks; or else the first.
  unsigned context_ = 0;
  std::vector<starpu_data_handle_t> handles_;
  std::vector<starpu_data_handle_t> kept_;
  std::vector<bool> is_cut_;
  std::set<std::size_t> open_sums_;
  starpu_data_handle_t held_ = nullptr;
  starpu_tag_t last_tag_ = 0;
  [[maybe_unused]] int next_message_tag_ = 0;
  unsigned turns_ = program_.seed;
};

}  // namespace

std::unique_ptr<performer> c_performer(const program& whole, runtime& local) {
  return std::make_unique<starpu_performer>(whole, local);
}

}  // namespace sidus::test
