machine_sources = files(
  'binding.cpp',
  'control_groups.cpp',
  'core_budget.cpp',
  'launcher.cpp',
  'openmp.cpp',
  'topology.cpp',
)
