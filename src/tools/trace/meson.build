page_parts = configure_file(
  input: 'page_parts.hpp.in',
  output: 'page_parts.hpp',
  configuration: {
    'head': fs.read('page/head.html'),
    'style': fs.read('page/report.css'),
    'body': fs.read('page/body.html'),
    'script': fs.read('page/common.js') + fs.read('page/timeline.js') + fs.read('page/sections.js'),
  },
)

# The reader and its outputs, which need nothing of the runtime.
traces_dep = declare_dependency(
  link_with: static_library(
    'sidus-traces',
    'advice.cpp',
    'analysis.cpp',
    'catalogue.cpp',
    'clocks.cpp',
    'description.cpp',
    'graph.cpp',
    'holdups.cpp',
    'losses.cpp',
    'page.cpp',
    'perfetto.cpp',
    'reader.cpp',
    'records.cpp',
    'run.cpp',
    'summary_json.cpp',
    'text.cpp',
    'traffic.cpp',
    include_directories: [public_headers, engine_headers],
    dependencies: [fmt_dep, placement_deps],
    build_by_default: false,
  ),
  include_directories: engine_headers,
  dependencies: [fmt_dep, placement_deps],
)
