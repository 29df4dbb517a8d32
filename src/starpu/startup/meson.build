starpu_sources += files(
  'lifecycle.cpp',
)
