project('sidus', 'cpp',
  version: '0.1.0',
  meson_version: '>=1.0.1',
  default_options: ['cpp_std=c++20', 'buildtype=debugoptimized', 'warning_level=3'],
)

cpp = meson.get_compiler('cpp')
fs = import('fs')

threads_dep = dependency('threads')
dl_dep = cpp.find_library('dl', required: false)
fmt_dep = dependency('fmt', include_type: 'system')
hwloc_dep = dependency('hwloc', version: '>=2.1', include_type: 'system')

# The C interface alone: the C++ module drags in the bindings that MPI 3 removed.
mpi_module = get_option('mpi_module')
mpi_dep = dependency(mpi_module != '' ? mpi_module : 'ompi-c', method: 'pkg-config', include_type: 'system',
                     required: mpi_module != '' and not get_option('mpi').disabled())
if get_option('mpi').disabled() or not mpi_dep.found()
  mpi_dep = dependency('mpi', language: 'cpp', required: get_option('mpi'), include_type: 'system')
endif
have_mpi = mpi_dep.found()

# The MPI's pkg-config module, if it was found by one, and where its library is if the loader will not look there.
mpi_package = have_mpi and mpi_dep.type_name() == 'pkgconfig' ? mpi_dep.name() : ''
mpi_run_path = []
if mpi_package != '' and mpi_dep.get_variable(pkgconfig: 'prefix', default_value: '/usr') != '/usr'
  mpi_run_path += mpi_dep.get_variable(pkgconfig: 'libdir', default_value: '$ORIGIN')
endif

opencl_dep = dependency('OpenCL', required: get_option('opencl'), include_type: 'system')
have_opencl = opencl_dep.found()

# A project that has Sidus as a subproject gets the libraries alone, unless it asks for more.
wanted = {}
foreach part : ['command', 'examples', 'tests']
  wanted += {part: get_option(part).disable_auto_if(meson.is_subproject())}
endforeach

cli11_user = wanted['command'].enabled() or wanted['examples'].disabled() ? 'command' : 'examples'
cli11_dep = dependency('CLI11', required: wanted[cli11_user], include_type: 'system')
have_command = cli11_dep.found() and not wanted['command'].disabled()

abi = meson.project_version().split('.')[0]
starpu_prefix = get_option('prefix') / get_option('libdir') / 'sidus/starpu'

subdir('drivers/cuda/toolkit')

subdir('drivers')
subdir('src')
subdir('include/starpu')
subdir('src/starpu')
if have_mpi
  subdir('mpi')
endif
subdir('checkpoint')
subdir('python')
subdir('packaging')

blas_dep = dependency('openblas', required: wanted['examples'], include_type: 'system')
lapacke_dep = dependency('lapacke', required: wanted['examples'], include_type: 'system')
have_examples = not wanted['examples'].disabled()
have_ring = have_mpi and cli11_dep.found()
have_solve = have_ring and blas_dep.found() and lapacke_dep.found()
if have_examples
  subdir('examples')
endif

gmock_dep = dependency('gmock', method: 'pkg-config', required: wanted['tests'], include_type: 'system')
if gmock_dep.found()
  subdir('tests')
endif

summary({'MPI': have_mpi, 'CUDA': have_cuda, 'OpenCL': have_opencl, 'tests': gmock_dep.found()}, bool_yn: true)
