// Reductions across ranks. Each contributor sums its part in its own copy of the handle. Unless the program
// asks for a tree, the parts go straight to the owner, since a contributor may have skipped the others'
// tasks.

#include <fmt/core.h>

#include "distribution.hpp"

namespace sidus::detail::capi {
namespace {

void require_methods(const mpi_call& call, const handle_state& handle) {
  if (handle.reduction) return;
  call.refuse(fmt::format("\"{}\" is reduced across ranks; call starpu_data_set_reduction_methods first",
                          handle.target->name));
}

void fold_part_from(const mpi_call& call, distribution& shared, int contributor, int priority) {
  engine& runtime = call.now.runtime;
  data& total = *prepare(&shared.handle, mode::read_write, call.function).target;
  guarded(
      [&] {
        data& arriving = *runtime.factory().create_like(total).release();
        post(call, {&state_of(arriving), false, contributor, tag_of(call, shared), priority});
        runtime.own_tasks().fold(total, arriving, *shared.handle.reduction, nowhere);
        runtime.flow().launch(runtime.factory().link_release(arriving));
      },
      call.function);
}

int settle_on_request(starpu_data_handle_t handle, int priority, int arity,
                      const char* function = __builtin_FUNCTION()) {
  layer& now = current_layer(function);
  if (distribution* const shared = distribution_of(checked(handle, function)))
    settle(now, *shared, function, priority, arity);
  return 0;
}

}  // namespace

void note_contribution(const mpi_call& call, distribution& shared, int contributor, bool keeps_value) {
  forget_copies(call.now, shared);
  if (contributor < 0 || shared.owner < 0 || contributor == shared.owner) return;
  const std::lock_guard held(submission_lock());
  if (shared.reduced_over.get() != &call.ranks) {
    settle(call.now, shared, call.function);
    shared.reduced_over = call.ranks.shared_from_this();
  }
  if (shared.parts.has(contributor)) return;
  shared.parts.add(contributor);
  shared.is_reducing.store(true, std::memory_order_relaxed);
  shared.list(call.now.reducing, &distribution::place_in_reducing);
  if (crosses(call, shared, contributor)) require_methods(call, shared.handle);
  // Without a value, the copy starts from the init codelet.
  if (contributor == call.ranks.rank && (!keeps_value || shared.holds_owners_value))
    drop_value(call.now, shared.handle);
}

void settle(layer& now, distribution& shared, const char* function, int priority, int arity) {
  if (!shared.is_reducing.load(std::memory_order_relaxed)) return;
  const std::lock_guard held(submission_lock());
  if (!shared.is_reducing.exchange(false, std::memory_order_relaxed)) return;
  shared.unlist(now.reducing, &distribution::place_in_reducing);
  const std::shared_ptr<const communicator> over = std::move(shared.reduced_over);
  const mpi_call call(now, *over, function);

  for (const exchange step :
       reduction_steps(shared.owner, std::exchange(shared.parts, {}), over->rank, arity)) {
    if (step.sending) {
      post(call, {&shared.handle, true, step.peer, tag_of(call, shared), priority});
      drop_value(now, shared.handle);
    } else {
      fold_part_from(call, shared, step.peer, priority);
    }
  }
}

void settle_all(layer& now, const char* function) {
  const std::lock_guard held(submission_lock());
  while (!now.reducing.empty()) settle(now, *now.reducing.back(), function);
}

SIDUS_BEGIN_C_API

char* starpu_mpi_data_get_redux_map(starpu_data_handle_t handle) {
  distribution* const shared = distribution_of(checked(handle));
  const std::lock_guard held(submission_lock());
  if (shared == nullptr || !shared->reduced_over) return nullptr;
  shared->contributor_map.assign(static_cast<std::size_t>(shared->reduced_over->size), 0);
  for (const int each : shared->parts.listed) shared->contributor_map[static_cast<std::size_t>(each)] = 1;
  shared->contributor_map[static_cast<std::size_t>(shared->owner)] = 1;
  return shared->contributor_map.data();
}

int starpu_mpi_redux_data(MPI_Comm /*comm*/, starpu_data_handle_t handle) {
  return settle_on_request(handle, 0, 0);
}

int starpu_mpi_redux_data_prio(MPI_Comm /*comm*/, starpu_data_handle_t handle, int priority) {
  return settle_on_request(handle, priority, 0);
}

int starpu_mpi_redux_data_tree(MPI_Comm /*comm*/, starpu_data_handle_t handle, int arity) {
  return settle_on_request(handle, 0, arity);
}

int starpu_mpi_redux_data_prio_tree(MPI_Comm /*comm*/, starpu_data_handle_t handle, int priority, int arity) {
  return settle_on_request(handle, priority, arity);
}

SIDUS_END_C_API

}  // namespace sidus::detail::capi
