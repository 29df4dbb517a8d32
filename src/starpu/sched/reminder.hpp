#pragma once

// A thread that looks after ready tasks that are being kept from the workers: by a policy, by a context
// without the right workers, or by a worker order. A policy may change its mind without saying so, so its
// idle workers are asked again, less and less often. If a thread waits and nothing moves, it says what is
// kept.
//
// It starts with the first such task, and sleeps while there is none.

namespace sidus::detail::capi {

void note_kept();
void note_released();
/// Around each kernel that has a job.
void note_kernel_began();
void note_kernel_ended();

void start_reminder();
/// No task is kept. Its internal tasks may still be on their way.
void stop_reminder();

}  // namespace sidus::detail::capi
