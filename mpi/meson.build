mpi_sources = []
foreach folder : ['net', 'transport', 'distribution', 'cluster', 'arrays']
  subdir(folder)
endforeach

libsidus_mpi = shared_library(
  'sidus-mpi',
  mpi_sources,
  cpp_args: library_arguments,
  dependencies: [engine_dep, mpi_dep, dl_dep],
  install_rpath: ':'.join(['$ORIGIN'] + mpi_run_path),
  kwargs: library_options,
)
sidus_mpi_dep = declare_dependency(link_with: libsidus_mpi, dependencies: [sidus_dep, mpi_dep])
mpi_layer_dep = declare_dependency(include_directories: include_directories('.'), dependencies: [sidus_mpi_dep, engine_dep])

subdir('starpu')
