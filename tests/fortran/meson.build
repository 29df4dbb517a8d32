if not have_fortran
  test('Fortran', expect, args: ['success', '', 'echo', ' there is no Fortran compiler'], env: {'NEEDS': 'no Fortran'},
       suite: 'fortran')
  subdir_done()
endif

# The tests compare whole numbers that are held in reals, and kernels need not use both of their arguments.
fortran_test_options = {
  'fortran_args': meson.get_compiler('fortran').get_supported_arguments('-Wno-compare-reals', '-Wno-unused-dummy-argument'),
  'override_options': fortran_options,
  'sources': [fortran_modules, 'support.f90'],
}

fortran_c_support = static_library('fortran_c_support', 'c_support.c', dependencies: starpu_dep)
foreach name : ['data', 'older_module', 'partitions', 'tasks', 'workers']
  program = executable('fortran_' + name, name + '.f90', link_with: [fortran_c_support, libstarpu],
                       kwargs: fortran_test_options)
  test('Fortran ' + name, program, env: {'STARPU_OPENCL_ON_CPUS': '1'}, depends: drivers, suite: 'fortran', timeout: 120)
endforeach

fortran_reports = executable('fortran_reports', 'reports.f90', link_with: libstarpu, kwargs: fortran_test_options)
foreach name, line : {'codelet': 'Statistics for codelet idle', 'context': 'CPU 1', 'topology': 'CPU 0'}
  test('Fortran report ' + name, expect, args: ['success', line, fortran_reports, name], suite: 'fortran')
endforeach

fortran_misuse = executable('fortran_misuse', 'misuse.f90', link_with: libstarpu, kwargs: fortran_test_options)
foreach name, message : {
  'before-init': 'fstarpu_codelet_add_buffer: .*get their values in fstarpu_init',
  'null-codelet': 'fstarpu_codelet_set_name: cl is c_null_ptr',
  'not-a-mode': 'fstarpu_codelet_add_buffer: .* is not an access mode',
  'nine-modes': 'at most 8 modes',
  'five-kernels': 'at most 4 for each kind of worker',
  'no-worker': 'fstarpu_task_insert: no worker can run the codelet "stray"',
  'no-mode': 'fstarpu_task_insert: .*an address where a mode or a keyword belongs',
  'number-by-value': 'fstarpu_task_insert: .*the number 3 where its address belongs',
  'two-arguments': 'FSTARPU_VALUE and FSTARPU_CL_ARGS cannot be mixed',
  'two-predecessors': 'ndeps is 2, but there is one task',
  'negative-count': 'fstarpu_data_handle_array_alloc: nb is -1',
}
  test('Fortran misuse ' + name, expect, args: ['failure', message, fortran_misuse, name], suite: 'fortran')
endforeach

test('Fortran names', find_program('names'), args: [starpu_config_header, libstarpu, have_mpi ? libstarpumpi : []],
     suite: 'fortran')

if not have_mpi
  subdir_done()
endif

fortran_mpi_support = static_library('fortran_mpi_support', 'mpi_support.c', dependencies: starpu_mpi_dep)
fortran_ranks = executable('fortran_ranks', 'ranks.f90', fortran_mpi_module,
                           link_with: [fortran_mpi_support, libstarpu, libstarpumpi], kwargs: fortran_test_options)
foreach ranks, start : {'1': 'world', '3': 'world', '2': 'own-mpi'}
  test('Fortran on @0@ ranks'.format(ranks), mpirun, args: ['-np', ranks, fortran_ranks, start], env: mpi_test_env,
       suite: 'fortran', timeout: 120)
endforeach
foreach name, message : {
  'before-mpi': 'fstarpu_mpi_barrier: call fstarpu_mpi_init first',
  'no-communicator': 'fstarpu_mpi_task_insert: the list must begin with c_loc of a communicator',
}
  test('Fortran misuse ' + name, expect, args: ['failure', message, fortran_ranks, name], env: mpi_test_env, suite: 'fortran')
endforeach

if have_examples
  foreach ranks : ['1', '3']
    test('fortran_ring on @0@ ranks'.format(ranks), expect,
         args: ['success', '50 laps of 3000 words, by tasks: token is right', mpirun.full_path(), '-np', ranks,
                fortran_ring, '50', '3000'],
         env: mpi_test_env, depends: drivers, suite: 'fortran', timeout: 120)
  endforeach
  test('fortran_ring with a bad count', expect, args: ['2', '^usage: fortran_ring', fortran_ring, '-3'], suite: 'fortran')
endif
