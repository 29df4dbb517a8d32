calibrate_source = files('calibrate.cpp')

if cli11_dep.found()
  sidus_command = executable(
    'sidus',
    'main.cpp',
    calibrate_source,
    cpp_args: '-DSIDUS_VERSION="@0@"'.format(meson.project_version()),
    dependencies: [engine_dep, cli11_dep],
    install: true,
    install_rpath: get_option('prefix') / get_option('libdir'),
  )
endif
