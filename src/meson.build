build_config = configure_file(
  input: 'build_config.hpp.in',
  output: 'build_config.hpp',
  configuration: {'drivers': '", "'.join(['cpu'] + driver_modules.keys())},
)

public_headers = include_directories('../include')
engine_headers = include_directories('.')

# Calls inside a library bind directly, and so can be inlined.
library_arguments = cpp.get_supported_arguments('-fno-semantic-interposition', '-fno-plt')
library_link_arguments = cpp.get_supported_link_arguments('-Wl,-Bsymbolic-functions')

subdir('base')
subdir('machine')
subdir('placement')
subdir('sched')
subdir('trace')

core_deps = [threads_dep, dl_dep, fmt_dep, hwloc_dep, placement_deps]

core_sources = base_sources + machine_sources + placement_sources + sched_sources + trace_sources + files(
  '../drivers/cpu/cpu_driver.cpp',
  '../drivers/disk/disk_driver.cpp',
)
foreach folder : ['data', 'device', 'graph', 'plan', 'exec', 'diagnose', 'runtime']
  subdir(folder)
endforeach

# packaging/ links the libraries that are installed.
libsidus = shared_library(
  'sidus',
  core_sources,
  core_sources.length() % unity_size == 0 ? unity_filler : [],
  include_directories: [public_headers, engine_headers],
  cpp_args: library_arguments,
  link_args: library_link_arguments,
  dependencies: core_deps,
  soversion: 0,
)
sidus_dep = declare_dependency(link_with: libsidus, include_directories: public_headers, dependencies: threads_dep)
engine_dep = declare_dependency(include_directories: engine_headers, dependencies: [sidus_dep, fmt_dep])

drivers = []
driver_exports = meson.project_source_root() / 'drivers/exports.map'
foreach name, sources : driver_modules
  drivers += shared_module(
    'sidus-' + name,
    include_directories: driver_headers,
    dependencies: [engine_dep, sources],
    gnu_symbol_visibility: 'hidden',
    link_args: '-Wl,--version-script=' + driver_exports,
    link_depends: driver_exports,
    install: true,
    install_rpath: '$ORIGIN',
  )
endforeach

subdir('tools')
