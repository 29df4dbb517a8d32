starpu_layout_sources = files(
  'array_form.cpp',
  'dense_filters.cpp',
  'dense_form.cpp',
  'dense_layouts.cpp',
  'multiformat.cpp',
  'sparse_filters.cpp',
  'sparse_layouts.cpp',
)
