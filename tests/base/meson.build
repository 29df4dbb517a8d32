eager_library = shared_module('eager_library', 'eager_library.cpp', dependencies: sidus_dep, override_options: quick)

# These tests fork, exit, set limits and start themselves again, so they have a program to themselves.
process_tests = executable(
  'process_tests',
  'process_test.cpp',
  '../machine/launcher_test.cpp',
  cpp_args: '-DEAGER_LIBRARY="@0@"'.format(eager_library.full_path()),
  dependencies: [support_dep, dl_dep, starpu_dep, gtest_main_dep, cpp.find_library('gomp')],
  override_options: quick,
)
c_process = executable('c_process', 'c_process.c', c_args: '-D_GNU_SOURCE', dependencies: starpu_dep,
                       override_options: quick + 'unity=off')

# A forked child has the memory of threads that it does not have, and starts threads of its own.
forks = environment({'TSAN_OPTIONS': 'die_after_fork=0:report_thread_leaks=0', 'ASAN_OPTIONS': 'detect_leaks=0'},
                    method: 'append')
test('process in C', c_process, env: forks, depends: drivers, suite: 'starpu', timeout: 120)
test('process', process_tests, env: forks, depends: [drivers, eager_library], suite: 'engine', timeout: 300)

tls_filler = shared_module('tls_filler', 'tls_filler.cpp', override_options: quick)
tls_probe = shared_module('tls_probe', 'tls_probe.cpp', library_options['sources'], cpp_args: library_arguments,
                          override_options: ['optimization=2'])
static_tls = executable('static_tls', 'static_tls.cpp', dependencies: [dl_dep, threads_dep], override_options: quick)
test('no static TLS', static_tls, args: [tls_filler, tls_probe, have_mpi ? libstarpumpi : libstarpu],
     depends: drivers, suite: 'loading')

if have_mpi
  host_meeting = executable('host_meeting', 'host_meeting.cpp', dependencies: [engine_dep, sidus_mpi_dep],
                            override_options: quick)
  foreach ranks : ['2', '5']
    test('an unknown launcher on @0@ ranks'.format(ranks), mpirun,
         args: ['-np', ranks, host_meeting, meson.current_build_dir() / 'models-' + ranks],
         env: mpi_test_env, suite: 'mpi', timeout: 120)
  endforeach
endif
