view_tests = executable('view_tests', 'views_test.cpp', include_directories: include_directories('..'),
                        dependencies: [sidus_dep, gtest_main_dep], override_options: quick)
test('views', view_tests, depends: drivers, suite: 'engine', timeout: 120)
if is_variable('with_eigen')
  test('with_eigen', expect, args: ['success', 'all is right', with_eigen], depends: drivers, suite: 'programs')
endif
