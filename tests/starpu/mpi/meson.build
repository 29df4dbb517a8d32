starpu_mpi_support = static_library('starpu_mpi_support', 'ranks.c', dependencies: starpu_mpi_dep, override_options: quick)
starpu_mpi_tests = executable(
  'starpu_mpi_tests',
  'communicators.c',
  'copies.c',
  'layouts.c',
  'main.c',
  'messages.c',
  'random_programs.c',
  'reductions.c',
  'tasks.c',
  link_with: starpu_mpi_support,
  dependencies: starpu_mpi_dep,
  override_options: quick,
)
foreach level, counts : {'own': [1, 4, 5], 'serialized': [2, 3], 'funneled': [3]}
  foreach ranks : counts
    test('C on @0@ ranks, @1@'.format(ranks, level), mpirun, args: ['-np', ranks.to_string(), starpu_mpi_tests, level],
         env: mpi_test_env, depends: drivers, suite: 'starpu', timeout: 300)
  endforeach
endforeach

starpu_mpi_trees = executable('starpu_mpi_trees', 'trees.c', link_with: starpu_mpi_support, dependencies: starpu_mpi_dep,
                              override_options: quick)
foreach ranks : ['5', '7']
  test('C broadcast trees on @0@ ranks'.format(ranks), mpirun, args: ['-np', ranks, starpu_mpi_trees], env: mpi_test_env,
       suite: 'starpu', timeout: 120)
endforeach

starpu_mpi_budgets = executable('starpu_mpi_budgets', 'budgets.c', link_with: starpu_mpi_support,
                                dependencies: starpu_mpi_dep, override_options: quick)
foreach name : ['late-pushes', 'first-credit', 'long-loop', 'kept-copies']
  test('C budgets, ' + name, mpirun, args: ['-np', '2', starpu_mpi_budgets, name], env: mpi_test_env, suite: 'starpu',
       timeout: 120)
endforeach

starpu_mpi_endings = executable('starpu_mpi_endings', 'endings.c', link_with: starpu_mpi_support,
                                dependencies: starpu_mpi_dep, override_options: quick)
test('C misuse of MPI', starpu_mpi_endings, env: mpi_test_env, suite: 'starpu', timeout: 120)
stalls_soon = ['env', 'SIDUS_STALL_TIMEOUT=1', 'SIDUS_ON_STALL=abort']
foreach name, ending : {
  'wrong-tag': ['failure', 'receive of "word" from rank 0 with tag 6 has no message.* from rank 0 with tag 5000000000', stalls_soon],
  'unanswered-send': ['failure', 'send of "word" to rank 1 with tag 7 is synchronous', stalls_soon],
  'missed-barrier': ['failure', 'rank 0: .*starpu_mpi_barrier', stalls_soon],
  'wrong-size': ['failure', 'from rank 0 with tag 5: the message has 16 bytes, but the handle has 8'],
  'never-received': ['success', '"word" from rank 0 with tag 5 was never received'],
  'different-tasks': ['success', 'rank 1 has task "sum" \\(.*endings.c:[0-9]+\\), which runs on rank 1 and reads .* \\(tag 2\\)'],
  'checked-push': ['success', 'no difference'],
  'unknown-launcher': ['success', 'the ranks share the host'],
  'early-exit': ['7', ''],
  'checkpoints': ['success', 'nothing is saved'],
  'killed': ['failure', 'signal 9|Killed'],
  'no-tag': ['failure', 'task "step" \\(.*endings.c:[0-9]+\\): "word" must travel, but has no tag'],
  'outdated-copy': ['failure', 'rank 1: .*"word".* no value'],
  'counted': ['success', 'rank 0: the cache spared sending 24 bytes', 'env', 'STARPU_MPI_CACHE_STATS=1'],
  'pruned-read': ['success', 'the sum is 10'],
  'checked-pruned-read': ['success', 'the sum is 10'],
  'unanswered-hold': ['success', 'the owner has ended'],
  'freed-communicator': ['success', 'no message was lost'],
  'unseen-read': ['failure', 'copy of "word" waits for its owner, rank 0', stalls_soon],
}
  test('C ending ' + name, expect, args: [ending, mpirun.full_path(), '-np', '2', starpu_mpi_endings, name],
       env: mpi_test_env, suite: 'starpu', timeout: 120)
endforeach

if have_examples
  foreach name, ring : {
    'alone': ['1', 'CPUs', ['STARPU_NCUDA=0', 'STARPU_NOPENCL=0']],
    'on CPUs': ['3', 'CPUs', ['STARPU_NCUDA=0', 'STARPU_NOPENCL=0']],
    'on OpenCL': ['2', 'OpenCL', ['STARPU_NCUDA=0', 'STARPU_NOPENCL=1', 'STARPU_OPENCL_ON_CPUS=1', 'NEEDS= ranks, CPUs, ']],
    'on CUDA': ['2', 'CUDA', ['STARPU_NOPENCL=0', 'NEEDS= ranks, CPUs, ']],
  }
    test('c_ring ' + name, find_program('env'),
         args: [ring[2], expect.full_path(), 'success', ring[1] + ', 50 laps of 3000 words: token is right',
                mpirun.full_path(), '-np', ring[0], c_ring, '50', '3000'],
         env: mpi_test_env, depends: drivers, suite: 'examples', timeout: 120)
  endforeach
  if have_command
    test('trace of C messages', find_program('traced'), args: [sidus_command, mpirun.full_path(), c_ring],
         env: mpi_test_env, suite: 'trace', timeout: 120)
  endif
  test('c_ring with a bad count', expect, args: ['failure', '^usage: c_ring', c_ring, '-3'], suite: 'examples')
endif
