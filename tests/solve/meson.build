solve_unit_sources = files('matrix_market_test.cpp', 'problem_test.cpp', 'tile_pattern_test.cpp')
if have_cuda
  solve_unit_sources += files('gpu_module_test.cpp')
endif

solve_unit_test = executable(
  'solve_unit_test',
  solve_unit_sources,
  dependencies: [solve_dep, gtest_main_dep],
  build_rpath: '$ORIGIN/../../examples/cholesky',
)
# Sanitizers replace dlopen, which then no longer searches the program's run path.
solve_unit_env = environment()
solve_unit_env.prepend('LD_LIBRARY_PATH', solve_module_dir)
test('solve units', solve_unit_test, env: solve_unit_env, suite: 'solve')

solve_program_test = executable('solve_program_test', 'program_test.cpp', dependencies: [fmt_dep, gtest_main_dep])
foreach ranks : [1, 2, 3, 4]
  solve_test_env = mpi_test_env
  solve_test_env.set('SOLVE_LAUNCHER', mpirun.full_path())
  solve_test_env.set('SOLVE_PROGRAM', solve.full_path())
  solve_test_env.set('SOLVE_RANKS', ranks.to_string())
  test(
    'solve on @0@ ranks'.format(ranks),
    solve_program_test,
    env: solve_test_env,
    depends: solve,
    suite: 'solve',
    timeout: 300,
  )
endforeach
