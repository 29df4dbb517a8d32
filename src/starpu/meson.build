starpu_sources = []
# A folder includes only those before it.
foreach folder : ['utilities', 'core', 'layouts', 'data', 'devices', 'models', 'tasks', 'sched', 'services', 'startup',
                  'fortran']
  subdir(folder)
endforeach
starpu_sources += starpu_device_sources + starpu_layout_sources + starpu_utility_sources

starpu_header_dep = declare_dependency(include_directories: starpu_headers, dependencies: starpu_header_deps)

# The lines of Sidus's own sources mean nothing to a program.
without_call_sites = '-DSIDUS_NO_CALL_SITES'

libstarpu = shared_library(
  'starpu-1.4',
  starpu_sources,
  cpp_args: [library_arguments, without_call_sites],
  dependencies: [engine_dep, starpu_header_dep, starpu_device_deps],
  install_dir: starpu_prefix / 'lib',
  install_rpath: '$ORIGIN',
  kwargs: library_options,
)
starpu_dep = declare_dependency(link_with: libstarpu, dependencies: starpu_header_dep)
starpu_internal_dep = declare_dependency(dependencies: [starpu_dep, engine_dep], compile_args: without_call_sites)

# Only the example and the tests are compiled as Fortran. Each compiles the modules itself, as programs do: Meson would
# not recompile it when the module of a library changed.
have_fortran = false
if not wanted['examples'].disabled() or not wanted['tests'].disabled()
  have_fortran = add_languages('fortran', native: false, required: false)
endif
fortran_options = ['fortran_std=f2008', 'unity=off']
