#pragma once

// Transactions: series of epochs whose tasks may be cancelled together.
//
// A transaction has a handle without contents. A task of the runtime's own begins each epoch and writes the
// handle, and the epoch's tasks read it. So the graph keeps the epochs apart, and one flag serves them all.

#include <starpu.h>

struct starpu_transaction {
  int (*should_start)(void* buffer, void* argument);
  starpu_data_handle_t epochs = nullptr;
  /// Of the epoch whose tasks may run now.
  bool is_cancelled = false;
};
