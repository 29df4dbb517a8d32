mpi_sources += files(
  'copy_ledger.cpp',
  'owner_map.cpp',
  'program_log.cpp',
  'reduction_tree.cpp',
)
