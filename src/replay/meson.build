core_sources += files(
  'device_run.cpp',
  'lane_plan.cpp',
  'lane_runner.cpp',
  'recorded_step.cpp',
  'recording_registry.cpp',
  'recording_state.cpp',
  'replayer.cpp',
  'run_plan.cpp',
)
