# A libFuzzer target for each thing that Sidus parses. `./dev fuzz` builds them with clang, and runs them.

root = meson.project_source_root()
diagnostics_source = root / 'src/base/diagnostics.cpp'
example_readers = []
foreach name : ['gzip_file', 'line_reader', 'lower_triangle', 'matrices', 'matrix_market', 'memory_budget']
  example_readers += root / 'examples/common' / name + '.cpp'
endforeach

# The parser's sources, and its dependencies.
fuzzed = {
  'settings': [[root / 'src/base/settings.cpp', diagnostics_source], []],
  'models': [[root / 'src/placement/records.cpp'], placement_deps],
  'messages': [[root / 'mpi/transport/records.cpp', diagnostics_source], declare_dependency(include_directories: '../../mpi')],
  'matrix_market': [example_readers, [dependency('zlib', required: cpp.get_id() == 'clang'),
                                      declare_dependency(include_directories: '../../examples/common')]],
  'trace': [[], traces_dep],
}
can_fuzz = cpp.get_id() == 'clang'
foreach name, parser : fuzzed
  # With another compiler it is only there for the linter to read.
  build_target(
    name + '_fuzzer',
    name + '_fuzzer.cpp',
    can_fuzz ? parser[0] : [],
    target_type: can_fuzz ? 'executable' : 'static_library',
    include_directories: [public_headers, engine_headers],
    dependencies: [fmt_dep, parser[1]],
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
