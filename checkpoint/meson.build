hdf5_wanted = get_option('hdf5').require(have_mpi, error_message: 'checkpoints need the MPI layer')
add_languages('c', native: false)  # Meson's search for HDF5 needs it.
hdf5_dep = dependency('hdf5', version: '>=1.10.7', method: 'pkg-config', include_type: 'system', required: hdf5_wanted)
have_hdf5 = hdf5_dep.found()
if not have_hdf5
  subdir_done()
endif

hdf5_prefix = hdf5_dep.get_variable(pkgconfig: 'prefix', default_value: '/usr')
hdf5_run_path = hdf5_prefix != '/usr' ? [hdf5_dep.get_variable(pkgconfig: 'libdir', default_value: '$ORIGIN')] : []

libsidus_hdf5 = shared_library(
  'sidus-hdf5',
  'checksum.cpp',
  'file_format.cpp',
  'io_threads.cpp',
  'load.cpp',
  'partial_file.cpp',
  'save.cpp',
  'steps.cpp',
  'tiled_dataset.cpp',
  cpp_args: library_arguments,
  dependencies: [mpi_layer_dep, hdf5_dep],
  install_rpath: ':'.join(['$ORIGIN'] + mpi_run_path + hdf5_run_path),
  kwargs: library_options,
)
sidus_hdf5_dep = declare_dependency(link_with: libsidus_hdf5, dependencies: sidus_mpi_dep)
