placement_sources = files(
  'api.cpp',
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
