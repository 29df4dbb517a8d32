starpu_sources += files(
  'expected_costs.cpp',
  'history.cpp',
  'model_reports.cpp',
  'perfmodel.cpp',
  'transfer_costs.cpp',
)
