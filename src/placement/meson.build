placement_sources = files(
  'backlog.cpp',
  'choice.cpp',
  'estimate.cpp',
  'knowledge.cpp',
  'link_table.cpp',
  'model_table.cpp',
  'placement.cpp',
  'products.cpp',
  'records.cpp',
  'store.cpp',
)
placement_deps = [dependency('nlohmann_json', include_type: 'system')]
