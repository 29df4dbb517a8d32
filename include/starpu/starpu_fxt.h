/* There are no FxT traces, so these do nothing, as in a StarPU built without FxT. */
#include <starpu.h>

#ifndef SIDUS_STARPU_FXT_H
#define SIDUS_STARPU_FXT_H

SIDUS_BEGIN_C_API

int starpu_fxt_is_enabled(void);
void starpu_fxt_autostart_profiling(int autostart);
void starpu_fxt_start_profiling(void);
void starpu_fxt_stop_profiling(void);
void starpu_fxt_trace_user_event(unsigned long code);
void starpu_fxt_trace_user_event_string(const char* text);

SIDUS_END_C_API

#endif
