// A task across ranks: where it runs, and the transfers before and after it.

#include <fmt/core.h>

#include <bit>
#include <cerrno>
#include <cstdint>

#include "distribution.hpp"
#include "starpu/tasks/insertion.hpp"

namespace sidus::detail::capi {
namespace {

constexpr int reducing_modes = STARPU_REDUX | STARPU_MPI_REDUX;

/// This rank's view of one task.
class distributed_task {
 public:
  /// `executor` is a rank, STARPU_MPI_PER_NODE, or `no_rank` for one that is not this.
  distributed_task(const mpi_call& call, std::span<const starpu_data_descr> buffers, int priority,
                   int executor)
      : call_(call), buffers_(buffers), priority_(priority), executor_(executor) {}
  distributed_task(const mpi_call& call, const arguments& given)
      : distributed_task(call, given.buffers(), given.priority(), given.execute_on_node) {
    if (executor_ == no_rank && given.execute_on_data != nullptr)
      executor_ = owned(call, given.execute_on_data).owner;
    if (executor_ == no_rank) {
      follow_written(given.selection_policy);
      return;
    }
    if (executor_ != STARPU_MPI_PER_NODE) call.ranks.require_rank(executor_, call.function);
    for (const starpu_data_descr& each :
         buffers_.first(std::min(given.buffers_before_rank, buffers_.size()))) {
      if (each.handle == nullptr && (each.mode & (STARPU_W | reducing_modes)) != 0) status_ = -EINVAL;
    }
  }

  void follow_written(int policy) {
    bool is_split = false;
    for (const starpu_data_descr& each : buffers_) {
      if ((each.mode & (STARPU_W | reducing_modes)) == 0) continue;
      if (each.handle == nullptr) {
        status_ = -EINVAL;
        executor_ = no_rank;
        return;
      }
      const int owner = owned(call_, each.handle).owner;
      is_split = is_split || (executor_ != no_rank && executor_ != owner);
      executor_ = owner;
    }
    if (is_split || executor_ == no_rank) executor_ = select_rank(call_, policy, buffers_);
  }

  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] int executor() const { return executor_; }
  [[nodiscard]] bool runs_here() const {
    return status_ == 0 && (executor_ == call_.ranks.rank || executor_ == STARPU_MPI_PER_NODE);
  }

  void bring_inputs() const {
    pin_copies(1);
    if (call_.now.evicts && runs_here()) await_victims(call_, buffers_);
    for (const starpu_data_descr& each : buffers_) {
      if (each.handle == nullptr || (each.mode & (STARPU_RW | reducing_modes)) == 0) continue;
      distribution& shared = owned(call_, each.handle);
      if (executor_ == STARPU_MPI_PER_NODE && shared.owner != STARPU_MPI_PER_NODE) refuse_replica(shared);
      if ((each.mode & reducing_modes) != 0) {
        note_contribution(call_, shared, status_ == 0 ? executor_ : no_rank,
                          (each.mode & STARPU_MPI_REDUX) == 0);
        continue;
      }
      if (shared.is_reducing.load(std::memory_order_relaxed))
        settle(call_.now, shared, call_.function, priority_);
      if ((each.mode & STARPU_R) == 0 || !travels(shared)) continue;
      bring(call_, shared, {executor_, read_kind::task, priority_, (each.mode & STARPU_SSEND) != 0});
    }
  }

  void return_outputs() const {
    bool has_copies = false;
    for (const starpu_data_descr& each : buffers_) {
      if (!has_mode(each, STARPU_W)) continue;
      distribution& shared = owned(call_, each.handle);
      has_copies = has_copies || shared.is_cached.load(std::memory_order_relaxed);
      log_write(shared);
      if (!travels(shared)) continue;
      log_transfer(call_, shared, "writes", executor_);
      const bool sending = runs_here();
      if (sending) note_spare_value(call_.now, shared);
      post(call_, {each.handle,
                   sending,
                   sending ? shared.owner : executor_,
                   tag_of(call_, shared),
                   priority_,
                   {},
                   sending && (each.mode & STARPU_SSEND) != 0});
    }
    pin_copies(-1);
    // A handle may be named twice, so nothing is invalidated until all is sent.
    if (has_copies) {
      for (const starpu_data_descr& each : buffers_) {
        if (has_mode(each, STARPU_W)) forget_copies(call_.now, owned(call_, each.handle));
      }
    }
    if (call_.now.caches.load(std::memory_order_relaxed) || !runs_here()) return;
    for (const starpu_data_descr& each : buffers_) {
      if (has_mode(each, STARPU_R) && travels(owned(call_, each.handle))) drop_value(call_.now, *each.handle);
    }
  }

 private:
  [[nodiscard]] static bool has_mode(const starpu_data_descr& buffer, int how) {
    return (buffer.mode & (how | reducing_modes)) == how && buffer.handle != nullptr;
  }
  [[nodiscard]] bool travels(const distribution& shared) const {
    return crosses(call_, shared, executor_) && status_ == 0;
  }
  /// No copy is evicted between the transfers of the task that uses it.
  void pin_copies(int change) const {
    if (!call_.now.evicts || !runs_here()) return;
    const std::lock_guard held(submission_lock());
    for (const starpu_data_descr& each : buffers_) {
      if (each.handle == nullptr || (each.mode & STARPU_RW) == 0) continue;
      int& pins = owned(call_, each.handle).evictable.pins;
      pins = std::max(pins + change, 0);
    }
  }
  void log_write(const distribution& shared) const {
    if (!call_.checks().is_on() || status_ != 0 || shared.owner < 0 || shared.tag == no_tag) return;
    call_.checks().log_write(call_.ranks.in_cluster(shared.owner, call_.function),
                             fmt::format("changes {} {} {}", shared.tag, shared.owner, call_.ranks.groups),
                             fmt::format("{}, which writes \"{}\" (tag {})", call_.describe_task(),
                                         shared.handle.target->name, shared.tag));
  }
  [[noreturn]] void refuse_replica(const distribution& shared) const {
    call_.refuse(
        fmt::format("a task that runs on every rank may use only STARPU_MPI_PER_NODE data, but "
                    "\"{}\" belongs to rank {}",
                    shared.handle.target->name, shared.owner));
  }

  const mpi_call& call_;
  std::span<const starpu_data_descr> buffers_;
  int priority_;
  int executor_;
  /// With an error, this rank only outdates what it knows of the handles that it did pass.
  int status_ = 0;
};

/// The same for most tasks, in one pass: those that run where all their written data is, and reduce nothing.
class plain_task {
 public:
  plain_task(const mpi_call& call, const arguments& given) : call_(call), given_(given) {
    if (given.execute_on_data != nullptr || given.buffers().size() > 64 ||
        !call.now.caches.load(std::memory_order_relaxed) || call.now.evicts || call.checks().is_on())
      return;
    int writer = no_rank;
    std::uint64_t reads = 0;
    std::uint64_t mine = 0;
    std::uint64_t bit = 1;
    for (const starpu_data_descr& each : given.buffers()) {
      const std::uint64_t own_bit = std::exchange(bit, bit << 1);
      if ((each.mode & (reducing_modes | STARPU_SSEND)) != 0 || each.handle == nullptr) return;
      if ((each.mode & STARPU_RW) == 0) continue;
      const distribution& shared = owned(call, each.handle);
      if (shared.owner < 0 || shared.is_reducing.load(std::memory_order_relaxed)) return;
      if (shared.owner == call.ranks.rank) mine |= own_bit;
      if ((each.mode & STARPU_W) == 0) {
        reads |= own_bit;
        continue;
      }
      if (writer != no_rank && writer != shared.owner) return;
      writer = shared.owner;
      if (shared.is_cached.load(std::memory_order_relaxed)) outdated_ |= own_bit;
    }
    if (given.execute_on_node != no_rank && given.execute_on_node != writer) return;
    executor_ = writer;
    crossing_ = reads & (runs_here() ? ~mine : mine);
  }

  [[nodiscard]] bool applies() const { return executor_ != no_rank; }
  [[nodiscard]] static int status() { return 0; }
  [[nodiscard]] bool runs_here() const { return executor_ == call_.ranks.rank; }

  void bring_inputs() const {
    for (std::uint64_t left = crossing_; left != 0; left &= left - 1)
      bring(call_, first_of(left), {executor_, read_kind::task, given_.priority()});
  }
  void return_outputs() const {
    for (std::uint64_t left = outdated_; left != 0; left &= left - 1)
      forget_copies(call_.now, first_of(left));
  }

 private:
  [[nodiscard]] distribution& first_of(std::uint64_t buffers) const {
    return *distribution_of(*given_.buffers()[static_cast<std::size_t>(std::countr_zero(buffers))].handle);
  }

  const mpi_call& call_;
  const arguments& given_;
  int executor_ = no_rank;
  // A bit for each buffer.
  std::uint64_t crossing_ = 0;
  std::uint64_t outdated_ = 0;
};

int submit_seen_by(void (*hook)(starpu_task*), starpu_task* built) {
  hook(built);
  const int problem = starpu_task_submit(built);
  if (problem != 0) starpu_task_destroy(built);
  return problem;
}

template <class Task>
int insert_as(const Task& inserted, const mpi_call& call, arguments& given) {
  inserted.bring_inputs();
  if (inserted.runs_here()) {
    const auto hook = call.now.registry.before_submission.load(std::memory_order_relaxed);
    const int problem = hook != nullptr ? submit_seen_by(hook, given.build()) : given.insert();
    if (problem != 0) return problem;
  } else {
    call.now.runtime.pace().before_transfer();
  }
  inserted.return_outputs();
  return inserted.status();
}

int insert_across(mpi_call call, starpu_codelet* codelet, va_list list) {
  arguments given(codelet, list, call.function);
  call.task = &given;
  if (const plain_task plain(call, given); plain.applies()) return insert_as(plain, call, given);
  return insert_as(distributed_task(call, given), call, given);
}

starpu_task* build_across(mpi_call call, starpu_codelet* codelet, va_list list) {
  arguments given(codelet, list, call.function);
  call.task = &given;
  const distributed_task built(call, given);
  built.bring_inputs();
  return built.runs_here() ? given.build() : nullptr;
}

int finish_across(mpi_call call, starpu_codelet* codelet, va_list list) {
  const arguments given(codelet, list, call.function);
  call.task = &given;
  const distributed_task built(call, given);
  built.return_outputs();
  return built.status();
}

}  // namespace

SIDUS_BEGIN_C_API

int starpu_mpi_task_insert(MPI_Comm comm, starpu_codelet* cl, ...) {
  va_list list;
  va_start(list, cl);
  const int result = insert_across(mpi_call(comm), cl, list);
  va_end(list);
  return result;
}

int starpu_mpi_insert_task(MPI_Comm comm, starpu_codelet* cl, ...) {
  va_list list;
  va_start(list, cl);
  const int result = insert_across(mpi_call(comm), cl, list);
  va_end(list);
  return result;
}

starpu_task* starpu_mpi_task_build(MPI_Comm comm, starpu_codelet* cl, ...) {
  va_list list;
  va_start(list, cl);
  starpu_task* const built = build_across(mpi_call(comm), cl, list);
  va_end(list);
  return built;
}

starpu_task* starpu_mpi_task_build_v(MPI_Comm comm, starpu_codelet* cl, va_list list) {
  va_list copy;  // The caller gives the same list to the second step.
  va_copy(copy, list);
  starpu_task* const built = build_across(mpi_call(comm), cl, copy);
  va_end(copy);
  return built;
}

int starpu_mpi_task_post_build(MPI_Comm comm, starpu_codelet* cl, ...) {
  va_list list;
  va_start(list, cl);
  const int result = finish_across(mpi_call(comm), cl, list);
  va_end(list);
  return result;
}

int starpu_mpi_task_post_build_v(MPI_Comm comm, starpu_codelet* cl, va_list list) {
  return finish_across(mpi_call(comm), cl, list);
}

int starpu_mpi_task_exchange_data_before_execution(MPI_Comm comm, starpu_task* task,
                                                   starpu_data_descr* descrs,
                                                   starpu_mpi_task_exchange_params* params) {
  const mpi_call call(comm);
  if (task == nullptr || params == nullptr) refuse(__func__, "the task or its parameters are NULL");
  const unsigned count = task->cl != nullptr ? STARPU_TASK_GET_NBUFFERS(task) : 0;
  for (unsigned index = 0; index != count; ++index)
    descrs[index] = {STARPU_TASK_GET_HANDLE(task, index), STARPU_TASK_GET_MODE(task, index)};
  distributed_task built(call, {descrs, count}, task->priority, no_rank);
  built.follow_written(STARPU_MPI_NODE_SELECTION_CURRENT_POLICY);
  built.bring_inputs();
  *params = {built.runs_here() ? 1 : 0, built.executor(), task->priority};
  return built.status();
}

int starpu_mpi_task_exchange_data_after_execution(MPI_Comm comm, starpu_data_descr* descrs, unsigned count,
                                                  starpu_mpi_task_exchange_params params) {
  const mpi_call call(comm);
  distributed_task(call, {descrs, count}, params.priority, params.xrank).return_outputs();
  return 0;
}

int starpu_mpi_pre_submit_hook_register(void (*hook)(starpu_task*)) {
  registered().before_submission = hook;
  return 0;
}

int starpu_mpi_pre_submit_hook_unregister() {
  registered().before_submission = nullptr;
  return 0;
}

SIDUS_END_C_API

}  // namespace sidus::detail::capi
