sched_sources = files(
  '../machine/core_budget.cpp',
  '../machine/topology.cpp',
  'cpu_workers.cpp',
  'progress.cpp',
  'scheduler.cpp',
  'thread_registry.cpp',
  'waiter.cpp',
)
