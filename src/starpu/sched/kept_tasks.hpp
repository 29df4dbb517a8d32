#pragma once

// The watchdog's check of ready tasks that are being kept from the workers: by a policy, by a context without
// the right workers, or by a worker order. A policy may change its mind without saying so, so its idle
// workers are asked again, less and less often. If a thread waits and nothing moves, the check says what is
// kept. It runs only while there is such a task.

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {

void note_kept();
void note_released();
/// Around each kernel that has a job.
void note_kernel_began();
void note_kernel_ended();

void start_watching_kept_tasks(engine& runtime);
/// No task is kept. Its internal tasks may still be on their way.
void stop_watching_kept_tasks();

}  // namespace sidus::detail::capi
