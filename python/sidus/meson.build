# Only pip installs the package.
installation = {'install': get_option('wheel'), 'install_dir': python.get_install_dir() / 'sidus',
                'install_tag': 'python-runtime'}

python_package = [python.extension_module(
  '_core',
  core_sources,
  cpp_args: ['-DSIDUS_PYTHON_VERSION="@0@"'.format(meson.project_version())],
  link_args: ['-Wl,-rpath,' + ':'.join(['$ORIGIN'] + mpi_run_path)],
  link_with: libnanobind,
  dependencies: core_deps,
  gnu_symbol_visibility: 'hidden',
  kwargs: installation,
)]

modules = [
  '__init__.py',
  '__main__.py',
  '_arrays.py',
  '_callbacks.py',
  '_checkpoints.py',
  '_cluster.py',
  '_compiled.py',
  '_context.py',
  '_core.pyi',
  '_cuda.py',
  '_errors.py',
  '_handles.py',
  '_layout.py',
  '_loops.py',
  '_modes.py',
  '_runtime.py',
  'py.typed',
]
foreach name : modules
  bundled += {name: files(name)}
endforeach
foreach name, original : bundled
  python_package += custom_target('python-' + name, input: original, output: name, build_by_default: true,
                                  command: ['cp', '--remove-destination', '@INPUT@', '@OUTPUT@'], kwargs: installation)
endforeach
