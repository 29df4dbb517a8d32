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

if have_command
  scratch = {'SIDUS_MODEL_DIRECTORY': meson.current_build_dir() / 'store', 'SIDUS_CUDA_DEVICES': '0'}
  foreach name, ending : {
    '--version': ['success', '^sidus ' + meson.project_version()],
    '--help': ['success', 'calibrate'],
    'nonsense': ['failure', 'not expected: nonsense'],
    'calibrate': ['success', 'There is no device'],
  }
    test('sidus ' + name, expect, args: [ending, sidus_command, name], env: scratch + {'SIDUS_OPENCL_DEVICES': '0'},
         suite: 'programs')
  endforeach
  test('sidus calibrate on a small OpenCL device', expect,
       args: ['success', 'Stored in', 'env', 'SIDUS_STORE_MODELS=on', sidus_command, 'calibrate'],
       env: scratch + {'SIDUS_OPENCL_ON_CPUS': '1', 'SIDUS_OPENCL_MEMORY': '4M', 'NEEDS': 'OpenCL: (no d|not built)'},
       depends: drivers, suite: 'programs', timeout: 120)
endif
