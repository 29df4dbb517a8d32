# All of the command but its command line, so that tests can link it.
tools_dep = declare_dependency(
  link_with: static_library(
    'sidus-tools',
    'calibrate.cpp',
    'info.cpp',
    'model_plot.cpp',
    'overlaps.cpp',
    'stored_models.cpp',
    'survey.cpp',
    'terminal.cpp',
    cpp_args: '-DSIDUS_MPI_LIBRARY="@0@"'.format(have_mpi ? 'libsidus-mpi.so.0' : ''),
    dependencies: [engine_dep, placement_deps, dl_dep],
    build_by_default: false,
  ),
  dependencies: [engine_dep, placement_deps],
)
calibrate_source = files('calibrate.cpp')

subdir('trace')

if have_command
  bindir_to_libdir = run_command('realpath', '-ms', '--relative-to', get_option('prefix') / get_option('bindir'),
                                 get_option('prefix') / get_option('libdir'), check: true).stdout().strip()
  sidus_command = executable(
    'sidus',
    'main.cpp',
    'trace_commands.cpp',
    'trace_summary.cpp',
    dependencies: [tools_dep, traces_dep, cli11_dep],
    build_rpath: '$ORIGIN/../../mpi',
    install: true,
    install_rpath: '$ORIGIN' / bindir_to_libdir,
  )
endif
