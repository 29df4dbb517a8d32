mpi_sources += files(
  'any_source.cpp',
  'credit.cpp',
  'receiving.cpp',
  'records.cpp',
  'reuse_ledger.cpp',
  'reusing.cpp',
  'sending.cpp',
  'stalled_messages.cpp',
  'tagged_channels.cpp',
  'transport.cpp',
)
