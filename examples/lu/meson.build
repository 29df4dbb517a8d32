if have_solve
  lu = executable('lu', 'main.cpp', dependencies: [common_dep, blas_dep, lapacke_dep])
endif
