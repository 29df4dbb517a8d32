project('consumer', 'cpp', default_options: ['cpp_std=c++20'])

executable('hello', 'hello.cpp', dependencies: dependency('sidus'))
mpi_layer = dependency('sidus-mpi', required: false)
if mpi_layer.found()
  executable('ring', 'ring.cpp', dependencies: mpi_layer)
endif
