core_sources += files(
  'holes.cpp',
  'merged_uses.cpp',
  'partition_state.cpp',
  'pending_accesses.cpp',
  'planner.cpp',
  'tiling.cpp',
)
