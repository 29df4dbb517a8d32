build_config = configure_file(
  input: 'build_config.hpp.in',
  output: 'build_config.hpp',
  configuration: {'drivers': '", "'.join(['cpu'] + driver_modules.keys())},
)

public_headers = include_directories('../include')
engine_headers = include_directories('.')

# Calls inside a library bind directly, and so can be inlined.
library_arguments = cpp.get_supported_arguments('-fno-semantic-interposition', '-fno-plt')
# Thread-local variables are fast, and yet need no static storage: base/tls_descriptors.cpp has more.
library_arguments += cpp.get_supported_arguments('-mtls-dialect=gnu2')
library_exports = meson.project_source_root() / 'packaging/exports.map'
library_options = {
  'sources': files('base/tls_descriptors.cpp'),
  'gnu_symbol_visibility': 'inlineshidden',
  'link_args': ['-Wl,-Bsymbolic-functions', '-Wl,--version-script=' + library_exports],
  'link_depends': library_exports,
  'version': meson.project_version(),
  'soversion': abi,
  'install': true,
}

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
foreach folder : ['data', 'device', 'graph', 'plan', 'exec', 'replay', 'diagnose', 'runtime']
  subdir(folder)
endforeach

libsidus = shared_library(
  'sidus',
  core_sources,
  include_directories: [public_headers, engine_headers],
  cpp_args: library_arguments,
  dependencies: core_deps,
  install_rpath: '$ORIGIN',
  kwargs: library_options,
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
