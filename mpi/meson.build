mpi_sources = []
foreach folder : ['net', 'transport', 'distribution', 'cluster']
  subdir(folder)
endforeach

libsidus_mpi = shared_library(
  'sidus-mpi',
  mpi_sources,
  mpi_sources.length() % unity_size == 0 ? unity_filler : [],
  cpp_args: library_arguments,
  link_args: library_link_arguments,
  dependencies: [engine_dep, mpi_dep, dl_dep],
  soversion: 0,
)
sidus_mpi_dep = declare_dependency(link_with: libsidus_mpi, dependencies: [sidus_dep, mpi_dep])
mpi_layer_dep = declare_dependency(include_directories: include_directories('.'), dependencies: [sidus_mpi_dep, engine_dep])

subdir('starpu')
