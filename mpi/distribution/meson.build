mpi_sources += files(
  'copy_ledger.cpp',
  'load_survey.cpp',
  'matrix_distribution.cpp',
  'owner_map.cpp',
  'program_log.cpp',
  'reduction_tree.cpp',
  'tile_curve.cpp',
)
