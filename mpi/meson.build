libsidus_mpi = shared_library(
  'sidus-mpi',
  'api.cpp',
  'cluster_life.cpp',
  'distributed_data.cpp',
  'ownership.cpp',
  'session.cpp',
  'task_insertion.cpp',
  'tiling.cpp',
  'transport.cpp',
  'wire.cpp',
  cpp_args: library_arguments,
  link_args: library_link_arguments,
  dependencies: [engine_dep, mpi_dep],
  soversion: 0,
  install: true,
  install_rpath: '$ORIGIN',
)
sidus_mpi_dep = declare_dependency(link_with: libsidus_mpi, dependencies: [sidus_dep, mpi_dep])
mpi_layer_dep = declare_dependency(include_directories: include_directories('.'), dependencies: [sidus_mpi_dep, engine_dep])
