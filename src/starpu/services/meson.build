starpu_sources += files(
  'bus_profiling.cpp',
  'directory_disk.cpp',
  'disk_home.cpp',
  'disks.cpp',
  'expected_costs.cpp',
  'perfmodel.cpp',
  'profiling.cpp',
  'timespec.cpp',
  'transfer_costs.cpp',
  'unoffered.cpp',
)
