if have_ring
  heat3d = executable(
    'heat3d',
    'checkpoint.cpp',
    'main.cpp',
    have_cuda ? nvcc_objects.process('simulation.cpp', extra_args: nvcc_loop_arguments) : 'simulation.cpp',
    cpp_args: have_hdf5 ? '-DHAVE_HDF5' : [],
    dependencies: [common_dep, have_hdf5 ? sidus_hdf5_dep : [], have_cuda ? cudart_dep : []],
  )
endif
