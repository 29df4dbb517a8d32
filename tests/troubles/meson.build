# Stalls, cancellation, the checking mode and bad input.

trouble_sources = files('mistakes_test.cpp', 'stalls_test.cpp')
trouble_deps = [support_dep, gtest_main_dep]
if have_mpi
  trouble_sources += files('records_test.cpp')
  trouble_deps += mpi_layer_dep
endif
trouble_tests = executable('trouble_tests', trouble_sources, dependencies: trouble_deps, override_options: quick)
test('troubles', trouble_tests, suite: 'engine', timeout: 120)

test('warns of an unknown setting', expect, args: ['success', 'SIDUS_POLICI is not a setting.*mean SIDUS_POLICY', endings],
     env: {'SIDUS_POLICI': 'eager'}, suite: 'programs')

if have_opencl
  opencl_fault = executable('opencl_fault', 'opencl_fault.cpp', dependencies: [sidus_dep, opencl_dep],
                            override_options: quick)
  foreach moment : ['in-the-body', 'later']
    test('OpenCL command fails ' + moment, expect, args: ['failure', 'has failed: a kernel or a copy', opencl_fault, moment],
         env: {'NEEDS': 'OpenCL: no d'}, depends: drivers, suite: 'programs', timeout: 120)
  endforeach
endif

if have_mpi
  troubled_jobs = executable('jobs', 'jobs.cpp', dependencies: sidus_mpi_dep, override_options: quick)
  impatient = ['SIDUS_STALL_TIMEOUT=1', 'SIDUS_ON_STALL=abort']
  foreach name, job : {
    'wrong-tag': ['2', impatient, 'failure', 'rank 1: .*receive of "halo" from rank 0 with tag 6 .*instead .* with tag 5'],
    'each-waits-for-the-other': ['2', impatient, 'failure', 'holds up the send of "token" to rank . with tag 1'],
    'absent-from-the-wait': ['2', impatient, 'failure', 'rank 0: +this rank waits for the others'],
    'long-task': ['3', ['SIDUS_STALL_TIMEOUT=3', 'SIDUS_ON_STALL=abort'], 'success', 'the job is done'],
    'killed': ['2', [], 'failure', 'signal 9|Killed'],
    'different-tasks': ['2', ['SIDUS_CHECK=1'], 'failure', 'rank 1 has task "add" .*reads "b"'],
    'different-owners': ['2', ['SIDUS_CHECK=1'], 'failure', 'rank 1 has "total" .*owned by rank 1'],
    'skipping': ['4', ['SIDUS_CHECK=1', 'SIDUS_SHUFFLE=3'], 'success', 'the job is done'],
    'cancelled': ['3', [], 'success', 'the job is done'],
  }
    test('job ' + name, expect,
         args: [job[2], job[3], 'env', job[1], mpirun.full_path(), '-np', job[0], troubled_jobs, name],
         env: mpi_test_env, suite: 'programs', timeout: 60)
  endforeach
endif

shown = [endings, drivers, starpu_programs['stalls'], starpu_programs['bad_input']]
shown += have_opencl ? [opencl_fault] : []
shown += have_mpi ? [troubled_jobs] : []
test('troubleshooting', find_program('../manual/outputs'),
     args: [files('../../docs/troubleshooting.md'), meson.current_build_dir() / '..',
            have_mpi and is_open_mpi ? [mpirun.full_path()] : []],
     env: have_mpi ? mpi_test_env : {}, depends: shown, suite: 'manual', timeout: 300)
