# Whole programs: the examples, ways to end, and code that must not compile.

expect = find_program('expect')
endings = executable('endings', 'endings.cpp', dependencies: sidus_dep)

no_cuda = have_cuda ? 'no (driver|device): ' : 'not built'
no_opencl = have_opencl ? 'no driver: no OpenCL platform' : 'not built'
foreach name, ending : {
  'unheard': ['"breaker" failed: bad pivot', {}],
  'skipped-after-a-wait': ['"second" failed', {}],
  'still-held': ['host_access from acquire\(\) was still held', {}],
  'dropped-in-body': ['destroyed "local", which borrows memory', {'SIDUS_CPU_WORKERS': '1'}],
  'cuda': ['CUDA: ' + no_cuda, {'CUDA_VISIBLE_DEVICES': '-1'}],
  'opencl': ['OpenCL: ' + no_opencl, {'OCL_ICD_VENDORS': meson.current_source_dir(), 'OCL_ICD_FILENAMES': ''}],
}
  test('ending ' + name, expect, args: ['failure', ending[0], endings, name], env: ending[1], depends: drivers,
       suite: 'programs')
endforeach

check_syntax = cpp.cmd_array() + ['-std=c++20', '-fsyntax-only', '-I', meson.project_source_root() / 'include']
foreach mistake, message : {
  '1': 'read\(\) gives const elements',
  '2': 'a task needs a body',
  '3': 'one body for each kind',
  '4': 'const elements is read-only',
  '5': 'must be trivially copyable',
  '6': 'taken by reference',
  '7': 'deleted function .*host_access',
  '8': 'cannot hold these values',
}
  test('refuses mistake ' + mistake, expect,
       args: ['failure', 'error: .*' + message, check_syntax, '-DMISTAKE=' + mistake, files('refused.cpp')],
       suite: 'programs')
endforeach

release_number = 0
foreach field : meson.project_version().split('.')
  release_number = release_number * 100 + field.to_int()
endforeach
test('the headers have the version of the project', expect, suite: 'programs',
     args: ['success', '^@0@ is @0@ is @1@$'.format(meson.project_version().replace('.', '[.]'), release_number),
            executable('print_version', 'version.cpp', include_directories: public_headers)])

# Every public header compiles alone.
headers = [
  'access', 'batch', 'cells', 'compound', 'cuda', 'error', 'event', 'for_each', 'future', 'handle', 'label', 'loops',
  'memory', 'models', 'opencl', 'own_data', 'packing', 'partition', 'policy', 'recording', 'reduction', 'row_major',
  'runtime', 'settings', 'sidus', 'sparse', 'task', 'version', 'view', 'view_list', 'workers',
]
headers += have_mpi ? ['mpi', 'mpi/array', 'mpi/balancer', 'mpi/cluster', 'mpi/distributed', 'mpi/messages', 'mpi/owners'] : []
headers += have_hdf5 ? ['hdf5'] : []
alone = []
foreach header : headers
  alone += configure_file(input: 'alone.cpp.in', output: 'alone_@0@.cpp'.format(header.underscorify()),
                          configuration: {'header': header})
endforeach
static_library('headers_alone', alone, 'refused.cpp', dependencies: have_mpi ? sidus_mpi_dep : sidus_dep,
               override_options: ['unity=off'])

if have_examples
  test('hello', expect, args: ['success', '6 x 7 = 42', hello], depends: drivers, suite: 'programs')
  test('dot', expect, args: ['success', 'is 6000000', dot], depends: drivers, suite: 'programs')
  test('quadrature', expect, args: ['success', 'is right', quadrature], depends: drivers, suite: 'programs')
  test('merge_sort', expect, args: ['success', 'are in order', merge_sort], depends: drivers, suite: 'programs')
  test('tour', expect, args: ['success', 'all is right', tour], depends: drivers, suite: 'programs')
  test('own_policy', own_policy, depends: drivers, suite: 'programs')
  if is_variable('interop')
    test('interop', expect, args: ['success', 'all is right', interop], env: have_mpi ? mpi_test_env : {},
         depends: drivers, suite: 'programs', timeout: 120)
  endif
  test('vector_scale', expect, args: ['success', 'all are 42', vector_scale], env: {'SIDUS_OPENCL_ON_CPUS': '1'},
       depends: drivers, suite: 'programs', timeout: 120)
endif

if have_mpi
  mpi_endings = executable('mpi_endings', 'mpi_endings.cpp', dependencies: sidus_mpi_dep)
  foreach name, ending : {
    'finalized-early': ['success', 'rank 0 got 1'],
    'unwound-while-waiting': ['3', 'last error here was: .*destination of "x"'],
    'unwound-while-receiving': ['3', 'rank 1: an exception is unwinding this rank, and rank 0 waits for it'],
    'unwound-with-a-receive-open': ['3', 'rank 1: an exception is unwinding this rank'],
    'unwound-with-a-long-task': ['3', 'the message came'],
    'between-clusters': ['7', 'rank 1: the program is ending here while rank 0 waits for it'],
    'between-clusters-in-mpi': ['7', 'rank 1: the program is ending here while rank 0 waits for it'],
    'between-clusters-unseen': ['7', 'rank 1: exiting with status 7', 'env', 'SIDUS_STALL_TIMEOUT=0.5', 'SIDUS_ON_STALL=abort'],
    'leaves-before-acquire': ['7', 'rank 0: the cluster is being destroyed here while rank 1 waits for it'],
    'leaves-before-a-broadcast': ['7', 'rank 0: the cluster is being destroyed here while rank 1 waits for it'],
    'leaves-before-a-cluster': ['7', 'rank 1 waits for it'],
    'leaves-before-a-synchronous': ['7', 'rank 1 waits for it'],
    'leaves-a-receive-open': ['7', 'rank 1 waits for it'],
    'leaves-two-clusters': ['7', 'rank 1 waits for it'],
    'leaves-with-0': ['1', 'rank 1 waits for it'],
    'leaves-by-exit': ['7', ''],
    'leaves-static': ['7', 'rank 1 waits for it'],
    'leaves-static-in-a-body': ['7', ''],
    'all-give-up': ['7', 'the checkpoint is written'],
    'forks': ['success', 'status is 7'],
    'survives-a-late-message': ['success', 'survived'],
    'survives-a-late-thread': ['success', 'survived'],
    'survives-unwinding': ['success', 'survived'],
    'survives-a-caught-failure': ['success', 'survived'],
    'survives-a-caught-imbalance': ['success', 'survived'],
    'survives-a-caught-imbalance-and-a-long-task': ['success', 'survived', 'env', 'SIDUS_STALL_TIMEOUT=3', 'SIDUS_ON_STALL=abort'],
    'thread-level': ['success', '^serialized', 'env', 'SIDUS_MPI_THREAD_LEVEL=serialized'],
    'wait-left-out': ['1', 'rank 1: .* while rank 0 waits for it'],
    'never-received': ['failure', '"x" from rank 0 with tag 42 was never received'],
    'never-received-synchronous': ['failure', '"kept" from rank 0 with tag 43 was never received'],
    'never-sent': ['failure', '"hoped for" from rank 0 with tag 44: .*never sent'],
    'skipped-by-the-owner': ['failure', '"shared" from rank 0: it was never sent'],
  }
    test('ending ' + name, expect, args: [ending, mpirun.full_path(), '-np', '2', mpi_endings, name],
         env: mpi_test_env, suite: 'programs', timeout: 120)
  endforeach
  foreach level : ['serialized', 'funneled']
    test('ending early on 4 ranks, ' + level, expect,
         args: ['7', 'rank 0: .* waits for it', 'env', 'SIDUS_MPI_THREAD_LEVEL=' + level, mpirun.full_path(), '-np', '4',
                mpi_endings, 'leaves-before-acquire'],
         env: mpi_test_env, suite: 'programs', timeout: 120)
  endforeach
  test('ending survives-a-slow-collective', expect,
       args: ['success', 'survived', mpirun.full_path(), '-np', '3', mpi_endings, 'survives-a-slow-collective'],
       env: mpi_test_env, suite: 'programs', timeout: 120)
  foreach name, ending : {'grid-left-early': ['7', 'rank 0: .* waits for it'], 'grid-with-a-slow-rank': ['success', 'the sum is 2']}
    test('ending ' + name, expect, args: [ending, mpirun.full_path(), '-np', '4', mpi_endings, name],
         env: mpi_test_env, suite: 'programs', timeout: 120)
  endforeach
  test('warns of one core', expect,
       args: ['success', 'confined this rank to one core.*bind-to none', mpirun.full_path(), '-np', '1', 'sh', '-c',
              'taskset -c "$(taskset -cp $$ | sed "s/.*[ ,-]//")" "$0" confined', mpi_endings],
       env: mpi_test_env, suite: 'programs')
endif

if have_examples and have_mpi
  foreach place, on_cpus : {'CPUs': '0', 'CPUs and OpenCL': '1'}
    test('running_sum on ' + place, expect,
         args: ['success', 'rank 2 sees 8', 'env', 'SIDUS_OPENCL_ON_CPUS=' + on_cpus, mpirun.full_path(), '-np', '3', running_sum],
         env: mpi_test_env, depends: drivers, suite: 'programs', timeout: 120)
  endforeach
endif

if have_examples and have_ring
  foreach device, needs : {'cpu': '', 'opencl': 'OpenCL: (no d|not built)', 'cuda': 'CUDA: (no d|not built)'}
    test('ring on ' + device, find_program('every_ring'), args: [expect.full_path(), mpirun.full_path(), ring, device, needs],
         env: mpi_test_env, depends: drivers, suite: 'programs', timeout: 600)
  endforeach
  test('ring without its device', expect,
       args: ['failure', 'CUDA: ' + no_cuda, 'env', 'CUDA_VISIBLE_DEVICES=-1', mpirun.full_path(), '-np', '2', ring, '--device', 'cuda'],
       env: mpi_test_env, depends: drivers, suite: 'programs', timeout: 120)
  test('ring with a bad option', expect,
       args: ['failure', '--laps', mpirun.full_path(), '-np', '2', ring, '--laps', '-3'],
       env: mpi_test_env, suite: 'programs', timeout: 120)
endif

if have_cuda and have_examples and have_solve
  test('starts without the CUDA toolkit', expect,
       args: ['success', 'libsidus', 'sh', '-c', '! readelf -d "$@" | grep -E "NEEDED.*lib(cu|nv)" && readelf -d "$@" | grep NEEDED',
              'sh', libsidus, libsidus_mpi, drivers, hello, vector_scale, ring, solve],
       suite: 'programs')
endif
