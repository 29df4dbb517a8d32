if have_fortran and have_mpi
  fortran_ring = executable('fortran_ring', 'ring.f90', fortran_modules, fortran_mpi_module,
                            link_with: [libstarpu, libstarpumpi], override_options: fortran_options)
endif
