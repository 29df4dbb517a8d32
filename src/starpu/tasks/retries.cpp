// Tasks that are tried until an attempt succeeds.
//
// The program's own task, which StarPU calls the meta task, holds the handles and stops after its prologue.
// Its attempts take no place in the graph's order.

#include "starpu/tasks/job_flow.hpp"
#include "starpu/tasks/transactions.hpp"
#include "starpu/tasks/work.hpp"

namespace sidus::detail::capi {
namespace {

void submit_attempt(const starpu_task& meta_task, const starpu_task& model, void (*check)(void*)) {
  if (starpu_task_submit_nodeps(starpu_task_ft_create_retry(&meta_task, &model, check)) != 0)
    refuse("starpu_task_ft_prologue", "no worker can run the task's attempt");
}

void retry_if_failed(void* argument) {
  auto* meta_task = static_cast<starpu_task*>(argument);
  const starpu_task& attempt = *starpu_task_get_current();
  attempt.failed != 0 ? submit_attempt(*meta_task, attempt, retry_if_failed)
                      : starpu_task_ft_success(meta_task);
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_task_ft_prologue(void* check) {
  starpu_task* meta_task = starpu_task_get_current();
  if (meta_task == nullptr || meta_task->starpu_private == nullptr || meta_task->status != STARPU_TASK_READY)
    refuse(__func__, "this is for a task's prologue_callback_func");
  job& delegating = job_of(*meta_task);
  if (!delegating.has_kernel || (delegating.transaction != nullptr && delegating.transaction->is_cancelled))
    return;
  for (unsigned index = 0; index != STARPU_TASK_GET_NBUFFERS(meta_task); ++index) {
    if ((STARPU_TASK_GET_MODE(meta_task, index) & (STARPU_REDUX | STARPU_COMMUTE)) != 0)
      refuse(__func__, "a task that reduces or commutes cannot be retried");
  }
  begin_delegation(delegating);
  submit_attempt(*meta_task, *meta_task,
                 check != nullptr ? reinterpret_cast<void (*)(void*)>(check) : retry_if_failed);
}

starpu_task* starpu_task_ft_create_retry(const starpu_task* meta_task, const starpu_task* template_task,
                                         void (*check)(void*)) {
  if (meta_task == nullptr || template_task == nullptr) refuse(__func__, "a task is NULL");
  starpu_task* attempt = starpu_task_dup(const_cast<starpu_task*>(template_task));
  if (const job* holder = static_cast<const job*>(meta_task->starpu_private);
      holder != nullptr && holder->delegation_holds != 0 && attempt->cl == meta_task->cl) {
    if (attempt->where == -1) attempt->where = holder->where;
    name_scratch_copies(*holder->self, STARPU_TASK_GET_HANDLES(attempt));
  }
  attempt->prologue_callback_func = attempt->epilogue_callback_func = nullptr;
  attempt->callback_func = check;
  attempt->callback_arg = const_cast<starpu_task*>(meta_task);
  attempt->transaction = nullptr;
  attempt->use_tag = attempt->synchronous = attempt->regenerate = 0;
  attempt->detach = attempt->destroy = 1;
  attempt->failed = attempt->scheduled = attempt->prefetched = 0;
  // The first attempt takes the task's turn on its worker.
  if (template_task != meta_task) attempt->workerorder = 0;
  return attempt;
}

void starpu_task_ft_failed(starpu_task* task) {
  if (task == nullptr) refuse(__func__, "the task is NULL");
  task->failed = 1;
}

void starpu_task_ft_success(starpu_task* meta_task) {
  if (meta_task == nullptr || meta_task->starpu_private == nullptr ||
      job_of(*meta_task).delegation_holds == 0)
    refuse(__func__, "the task is not waiting for an attempt; pass the one that has starpu_task_ft_prologue");
  end_delegation(job_of(*meta_task));
}
