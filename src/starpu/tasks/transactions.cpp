#include "starpu/tasks/transactions.hpp"

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {
namespace {

void decide_epoch(void** buffers, void* packed) {
  void* owner = nullptr;
  void* argument = nullptr;
  starpu_codelet_unpack_args(packed, &owner, &argument);
  auto& transaction = *static_cast<starpu_transaction*>(owner);
  transaction.is_cancelled =
      transaction.should_start != nullptr && transaction.should_start(buffers[0], argument) == 0;
}

constexpr starpu_codelet describe_epoch_start() {
  starpu_codelet codelet{};
  codelet.cpu_funcs[0] = decide_epoch;
  codelet.nbuffers = 1;
  codelet.modes[0] = STARPU_W;
  codelet.name = "transaction epoch";
  return codelet;
}
constinit starpu_codelet epoch_start = describe_epoch_start();

int begin_epoch(starpu_transaction& transaction, void* argument) {
  void* const owner = &transaction;
  return starpu_task_insert(&epoch_start, STARPU_W, transaction.epochs, STARPU_VALUE, &owner, sizeof owner,
                            STARPU_VALUE, &argument, sizeof argument, 0);
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

starpu_transaction* starpu_transaction_open(int (*should_start)(void*, void*), void* argument) {
  (void)current();
  auto fresh = std::make_unique<starpu_transaction>(starpu_transaction{should_start});
  starpu_void_data_register(&fresh->epochs);
  starpu_data_set_sequential_consistency_flag(fresh->epochs, 1);
  starpu_data_set_name(fresh->epochs, "a transaction");
  if (begin_epoch(*fresh, argument) == 0) return fresh.release();
  starpu_data_unregister_submit(fresh->epochs);
  return nullptr;
}

void starpu_transaction_next_epoch(starpu_transaction* transaction, void* argument) {
  if (transaction == nullptr) refuse(__func__, "the transaction is NULL");
  if (begin_epoch(*transaction, argument) != 0) refuse(__func__, "the current context has no CPU worker");
}

void starpu_transaction_close(starpu_transaction* transaction) {
  if (transaction == nullptr) refuse(__func__, "the transaction is NULL");
  starpu_data_handle_t epochs = transaction->epochs;
  starpu_task* last = starpu_task_create_sync(epochs, STARPU_W);
  last->name = "transaction end";
  last->callback_func = [](void* ended) { delete static_cast<starpu_transaction*>(ended); };
  last->callback_arg = transaction;
  (void)starpu_task_submit(last);
  starpu_data_unregister_submit(epochs);
}
