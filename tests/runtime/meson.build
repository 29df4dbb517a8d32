engine_test_sources += files(
  'failure_test.cpp',
  'handles_test.cpp',
  'modes_test.cpp',
  'outside_test.cpp',
  'paging_test.cpp',
  'partitions_test.cpp',
  'planner_test.cpp',
  'programs_memory_test.cpp',
  'running_ahead_test.cpp',
  'subtasks_test.cpp',
  'tasks_test.cpp',
)
