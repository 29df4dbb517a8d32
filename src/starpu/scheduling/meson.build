starpu_sources += files(
  'context.cpp',
  'context_api.cpp',
  'context_steward.cpp',
  'heteroprio.cpp',
  'parallel_team.cpp',
  'policy_api.cpp',
  'polling.cpp',
  'priorities.cpp',
  'reminder.cpp',
  'worker_collection.cpp',
  'worker_locks.cpp',
  'worker_order.cpp',
)
