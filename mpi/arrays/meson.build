mpi_sources += files(
  'array_geometry.cpp',
  'array_loops.cpp',
  'distributed_array.cpp',
  'halo_exchange.cpp',
  'loop_submitter.cpp',
  'owner_rules.cpp',
  'private_handles.cpp',
  'region_copy.cpp',
  'tile_batches.cpp',
  'tile_core.cpp',
)

# What nvcc needs for a .cpp file that has loops over arrays.
nvcc_loop_arguments = ['-x', 'cu', '--extended-lambda']
foreach folder : mpi_dep.get_variable(pkgconfig: 'includedir', configtool: 'showme:incdirs', default_value: '').split()
  nvcc_loop_arguments += ['-isystem', folder]
endforeach
