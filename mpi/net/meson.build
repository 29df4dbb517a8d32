mpi_sources += files(
  'mpi_lifetime.cpp',
  'program_collectives.cpp',
  'wire.cpp',
)
