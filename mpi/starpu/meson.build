starpu_mpi_sources = files(
  'c_cluster.cpp',
  'checkpoints.cpp',
  'communicator_names.cpp',
  'communicators.cpp',
  'copy_checker.cpp',
  'distributed_tasks.cpp',
  'distribution.cpp',
  'host_neighbours.cpp',
  'independent_cluster.cpp',
  'layer.cpp',
  'lifecycle.cpp',
  'moves.cpp',
  'packers.cpp',
  'point_to_point.cpp',
  'receive_queue.cpp',
  'reductions.cpp',
  'resized_arrays.cpp',
  'selection.cpp',
  'shared_wire.cpp',
  'tag_ranges.cpp',
  'transfer_requests.cpp',
)

libstarpumpi = shared_library(
  'starpumpi-1.4',
  starpu_mpi_sources,
  cpp_args: library_arguments,
  dependencies: [mpi_layer_dep, starpu_internal_dep],
  install_dir: starpu_prefix / 'lib',
  install_rpath: ':'.join(['$ORIGIN'] + mpi_run_path),
  kwargs: library_options,
)
starpu_mpi_dep = declare_dependency(link_with: libstarpumpi, dependencies: [starpu_dep, mpi_dep])
