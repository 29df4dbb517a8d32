core_sources += files(
  'borrowed_memory.cpp',
  'buffer_pool.cpp',
  'coherence.cpp',
  'data_interface.cpp',
  'host_lease.cpp',
  'host_memory.cpp',
  'input_check.cpp',
  'layout.cpp',
  'output_check.cpp',
  'pager.cpp',
  'pinned_blocks.cpp',
  'upcoming_uses.cpp',
)
