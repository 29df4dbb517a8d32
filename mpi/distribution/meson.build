mpi_sources += files(
  'ownership.cpp',
  'program_log.cpp',
)
