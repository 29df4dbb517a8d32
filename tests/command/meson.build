foreach topic : ['basics', 'info', 'devices', 'models']
  test('command ' + topic, find_program('run'), args: [sidus_command, topic], depends: drivers,
       suite: 'programs', timeout: 120)
endforeach
if have_mpi
  test('command ranks', find_program('run'), args: [sidus_command, 'ranks', mpirun.full_path()],
       env: mpi_test_env, depends: libsidus_mpi, suite: 'programs', timeout: 120)
endif
