# What `meson install` puts in place. docs/installing.md describes it.

prefix = get_option('prefix')
libdir = prefix / get_option('libdir')
assert(not fs.is_samepath(prefix / get_option('includedir'), meson.project_source_root() / 'include'),
       'The prefix is the source directory, so installing would overwrite the headers. Choose another.')

# Everything in the prefix finds the rest by relative paths, so that it can be moved.
paths = {}
foreach name, ends : {
  'pkgconfig_to_prefix': [libdir / 'pkgconfig', prefix],
  'prefix_to_libdir': [prefix, libdir],
  'prefix_to_includedir': [prefix, prefix / get_option('includedir')],
  'libdir_to_includedir': [libdir, prefix / get_option('includedir')],
}
  paths += {name: run_command('realpath', '-ms', '--relative-to', ends, check: true).stdout().strip()}
endforeach

# Our modules repeat the MPI's folders, macros and libraries instead of requiring its module, whose other flags
# (-pthread, -Wl and -flto among them) nvcc refuses.
mpi_cflags = []
mpi_libs = []
if mpi_package != ''
  foreach flag : run_command(find_program('pkg-config'), '--cflags', '--libs', mpi_package, check: true,
                             env: {'PKG_CONFIG_PATH': ':'.join(get_option('pkg_config_path'))}).stdout().split()
    mpi_cflags += flag.startswith('-I') or flag.startswith('-D') ? [flag] : []
    mpi_libs += flag.startswith('-L') or flag.startswith('-l') ? [flag] : []
  endforeach
  foreach folder : mpi_run_path
    mpi_libs += ['-USIDUS_MPI_LIBS', '-Xlinker', '-rpath=' + folder]
  endforeach
endif

alias_target('installed', [libsidus, libstarpu] + drivers + (have_mpi ? [libsidus_mpi, libstarpumpi] : [])
                          + (have_hdf5 ? [libsidus_hdf5] : []) + (have_command ? [sidus_command] : []))

install_subdir('../include/sidus', install_dir: get_option('includedir'),
               exclude_files: (have_mpi ? [] : ['mpi.hpp']) + (have_hdf5 ? [] : ['hdf5.hpp']),
               exclude_directories: have_mpi ? [] : ['mpi'])

facts = paths + {
  'version': meson.project_version(),
  'abi': abi,
  'have_mpi': have_mpi.to_string('TRUE', 'FALSE'),
  'have_hdf5': have_hdf5.to_string('TRUE', 'FALSE'),
  'mpi_package': mpi_package,
  'mpi_cflags': ' '.join(mpi_cflags),
  'mpi_libs': ' '.join(mpi_libs),
}
foreach name : ['sidus.pc'] + (have_mpi ? ['sidus-mpi.pc'] : []) + (have_hdf5 ? ['sidus-hdf5.pc'] : [])
  configure_file(input: name + '.in', output: name, configuration: facts, install_dir: libdir / 'pkgconfig')
endforeach
foreach name : ['SidusConfig.cmake', 'SidusConfigVersion.cmake']
  configure_file(input: name + '.in', output: name, configuration: facts, format: 'cmake@',
                 install_dir: libdir / 'cmake/Sidus')
endforeach

subdir('starpu')

# For a project that has Sidus as a subproject.
meson.override_dependency('sidus', sidus_dep)
if have_mpi
  meson.override_dependency('sidus-mpi', declare_dependency(
    compile_args: ['-DOMPI_SKIP_MPICXX=1', '-DMPICH_SKIP_MPICXX=1'],
    dependencies: sidus_mpi_dep,
  ))
endif
if have_hdf5
  meson.override_dependency('sidus-hdf5', declare_dependency(
    compile_args: ['-DOMPI_SKIP_MPICXX=1', '-DMPICH_SKIP_MPICXX=1'],
    dependencies: sidus_hdf5_dep,
  ))
endif
