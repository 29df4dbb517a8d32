eigen_dep = dependency('eigen3', required: false, include_type: 'system')
if eigen_dep.found()
  with_eigen = executable('with_eigen', 'with_eigen.cpp', dependencies: [sidus_dep, eigen_dep])
endif
