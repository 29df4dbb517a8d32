placement_tests = executable(
  'placement_tests',
  'choice_test.cpp',
  'learning_test.cpp',
  'makespan_test.cpp',
  'models_test.cpp',
  'simulator.cpp',
  'store_test.cpp',
  'test_bed.cpp',
  calibrate_source,
  cpp_args: '-DSAMPLE_STORE="@0@"'.format(meson.current_source_dir() / 'models-version-1.json'),
  dependencies: [support_dep, gtest_main_dep],
  override_options: quick,
)
test('placement', placement_tests, depends: drivers, suite: 'engine', timeout: 600)
