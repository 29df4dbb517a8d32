# Random programs, compared with running their steps one by one. `./dev soak` runs many more.

random_programs = executable(
  'random_programs',
  'c_detours.cpp',
  'c_layout.cpp',
  'c_performer.cpp',
  'cpp_performer.cpp',
  'faults.cpp',
  'files.cpp',
  'heap.cpp',
  'main.cpp',
  'model.cpp',
  'nested_blend.cpp',
  'program.cpp',
  'supervisor.cpp',
  'trial.cpp',
  cpp_args: have_mpi ? ['-DHAVE_MPI', '-DOMPI_SKIP_MPICXX'] : [],
  dependencies: [support_dep, dl_dep, starpu_internal_dep, have_mpi ? [sidus_mpi_dep, starpu_mpi_dep] : []],
  override_options: brisk,
)
alias_target('soak', random_programs, drivers)

# The patterns make sure that the programs still cause what they are meant to.
on_devices = 'bytes to devices.* bytes to disk.* evictions'
every_fault = 'copies.* device alloc.* events.* file reads.* file writes.* host alloc.* kernels.* launches.* pinned alloc'
random_runs = {
  'C++': [['count=150'], 'batched tasks.*' + on_devices + '.* failures.* replayed rounds.* tasks in graphs.* temporaries'],
  'C': [['count=100', 'api=c'], on_devices + '.* temporaries'],
  'faults': [['count=3', 'faults=on'], every_fault],
  'heap faults': [['first=5', 'count=2', 'faults=heap', 'every=7'], 'ended for want of heap.* survived'],
  'heap faults in C': [['first=5', 'count=2', 'faults=heap', 'every=7', 'api=c'], 'ended for want of heap'],
}
if have_mpi
  random_runs += {
    'C++ on 2 ranks': [['count=30', 'ranks=2'], on_devices + '.* temporaries'],
    'C++ on 3 ranks': [['first=100', 'count=20', 'ranks=3', 'threads=funneled'], on_devices],
    'C++ on 4 ranks': [['first=200', 'count=20', 'ranks=4'], on_devices],
    'C on 3 ranks': [['first=41', 'count=20', 'ranks=3', 'api=c', 'threads=serialized'], on_devices],
  }
endif
if have_opencl or have_cuda
  random_runs += {
    'C++ on real devices': [['count=8', 'devices=real'], 'programs passed'],
    'C on real devices': [['count=8', 'devices=real', 'api=c'], 'programs passed'],
  }
endif
foreach name, run : random_runs
  on_ranks = name.endswith('ranks')
  test('random ' + name, expect,
       args: ['success', run[1], random_programs, 'first=1', run[0], on_ranks ? 'launcher=' + mpirun.full_path() : []],
       env: on_ranks ? mpi_test_env : {}, depends: drivers, suite: 'random', timeout: 300)
endforeach
