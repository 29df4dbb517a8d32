gtest_main_dep = [dependency('gtest_main', method: 'pkg-config', include_type: 'system'), gmock_dep]

if have_mpi
  mpirun = find_program('mpirun')
  mpi_test_env = environment({
    'OMPI_ALLOW_RUN_AS_ROOT': '1',
    'OMPI_ALLOW_RUN_AS_ROOT_CONFIRM': '1',
    'OMPI_MCA_rmaps_base_oversubscribe': '1',
    'OMPI_MCA_hwloc_base_binding_policy': 'none',
    'OMPI_MCA_mpi_yield_when_idle': '1',
    'OMPI_MCA_pml': 'ob1',
    'OMPI_MCA_btl': 'self,vader',
  })
endif

if have_solve
  subdir('solve')
endif
subdir('bench')
