starpu_utility_sources = files(
  'bitmap.cpp',
  'clock.cpp',
  'environment.cpp',
  'hash.cpp',
  'random.cpp',
  'symbols.cpp',
  'task_list.cpp',
)
