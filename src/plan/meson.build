core_sources += files(
  'partition_state.cpp',
  'plan_session.cpp',
  'planner.cpp',
  'reduction_group.cpp',
)
