mpi_sources += files(
  'mpi_lifetime.cpp',
  'wire.cpp',
)
