# Traces: recording, reading, the command and the page.

trace_sample = meson.current_source_dir() / 'version-1'
trace_tests = executable(
  'trace_tests',
  'reading_test.cpp',
  'recording_test.cpp',
  '../fuzz/trace_fuzzer.cpp',
  cpp_args: ['-DSAMPLE="@0@"'.format(trace_sample),
             '-DSAMPLE_OF_VERSION_2="@0@"'.format(meson.current_source_dir() / 'version-2')],
  dependencies: [support_dep, traces_dep, gtest_main_dep],
  override_options: quick,
)
test('traces', trace_tests, suite: 'trace', timeout: 300)

if have_mpi
  traced_ranks = executable('traced_ranks', 'ranks_test.cpp', '../mpi/main.cpp',
                            dependencies: [support_dep, traces_dep, sidus_mpi_dep], override_options: quick)
  foreach level, filter : {'multiple': '*', 'funneled': '-*Relayed*'}  # Only the first has trees.
    test('traces of 4 ranks, ' + level, mpirun, args: ['-np', '4', traced_ranks, level, '--gtest_filter=' + filter],
         env: mpi_test_env, suite: 'trace', timeout: 120)
  endforeach
endif

if have_command
  test('trace commands', find_program('commands'), args: [sidus_command, trace_sample], suite: 'trace')
  test('graph in Graphviz', find_program('graphviz'), args: [sidus_command, trace_sample], suite: 'trace')
  foreach scene, source : {'sample': trace_sample, 'million': tracing_bench}
    test('page of the ' + scene, find_program('page'), args: [sidus_command, scene, source], suite: 'trace', timeout: 600)
  endforeach

  c_trace = find_program('c_trace')
  c_program = executable('c_program', 'c_program.c', include_directories: '..', dependencies: starpu_dep)
  test('trace of a C program', c_trace, args: [sidus_command, '0', c_program], depends: drivers, suite: 'trace')
  if have_mpi
    c_ranks = executable('c_ranks', 'c_program.c', c_args: '-DWITH_MPI', include_directories: '..', dependencies: starpu_mpi_dep)
    test('trace of a C program on 2 ranks', c_trace, args: [sidus_command, '1', mpirun.full_path(), '-np', '2', c_ranks],
         env: mpi_test_env, depends: drivers, suite: 'trace', timeout: 120)
  endif
endif
