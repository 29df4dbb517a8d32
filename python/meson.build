# The package `sidus`. It is put together in the build directory, so PYTHONPATH=BUILD/python imports it.

have_python = false
if get_option('python').disabled()
  subdir_done()
endif
python = import('python').find_installation(get_option('python_interpreter'), modules: ['nanobind', 'numpy'],
                                            pure: false, required: get_option('python'))
if not python.found()
  subdir_done()
endif
have_python = true

# As flags, since include_directories() refuses a virtual environment that lies inside the checkout.
folders = run_command(python, '-c', '''
import nanobind, numpy, os
print(os.path.dirname(nanobind.include_dir()), numpy.get_include(), sep="\n")
''', check: true).stdout().strip().split('\n')
nanobind_dep = declare_dependency(
  compile_args: ['-isystem' + folders[0] / 'include', '-isystem' + folders[0] / 'ext/robin_map/include',
                 '-isystem' + folders[0] / 'src', '-isystem' + folders[1], '-DNB_COMPACT_ASSERTIONS'],
  dependencies: python.dependency(include_type: 'system'),
)
libnanobind = static_library(
  'nanobind',
  'src/nanobind.cpp',
  cpp_args: ['-fno-strict-aliasing', '-DNDEBUG'],
  dependencies: nanobind_dep,
  gnu_symbol_visibility: 'hidden',
  override_options: ['unity=off', 'warning_level=0', 'werror=false'],
)

core_sources = files(
  'src/bodies.cpp',
  'src/context.cpp',
  'src/errors.cpp',
  'src/interpreter.cpp',
  'src/module.cpp',
  'src/reductions.cpp',
  'src/runtime.cpp',
  'src/tasks.cpp',
  'src/views.cpp',
)
core_deps = [nanobind_dep, engine_dep]
# A wheel has no links, so each library goes into the package under the name by which it is loaded.
bundled = {'libsidus.so.' + abi: libsidus}
foreach driver : drivers
  bundled += {fs.name(driver.full_path()): driver}
endforeach
if have_mpi
  core_sources += files('src/arrays.cpp', 'src/cluster.cpp')
  core_deps += mpi_layer_dep
  bundled += {'libsidus-mpi.so.' + abi: libsidus_mpi}
endif
if have_hdf5
  core_sources += files('src/checkpoints.cpp')
  core_deps += sidus_hdf5_dep
  bundled += {'libsidus-hdf5.so.' + abi: libsidus_hdf5}
endif
if have_command
  bundled += {'sidus': sidus_command}
endif

subdir('sidus')
alias_target('python-package', python_package)
