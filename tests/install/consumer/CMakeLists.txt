cmake_minimum_required(VERSION 3.16)
project(consumer C CXX)

find_package(Sidus 0.1 REQUIRED COMPONENTS mpi)
add_executable(hello hello.cpp)
target_link_libraries(hello PRIVATE Sidus::sidus)
add_executable(ring ring.cpp)
target_link_libraries(ring PRIVATE Sidus::mpi)

if(WITH_HDF5)
  find_package(Sidus 0.1 REQUIRED COMPONENTS hdf5)
  add_executable(checkpoint checkpoint.cpp)
  target_link_libraries(checkpoint PRIVATE Sidus::hdf5)
endif()

if(WITH_CUDA)
  enable_language(CUDA)
  add_executable(cuda_ring cuda_ring.cu)
  target_link_libraries(cuda_ring PRIVATE Sidus::mpi)
endif()

# As a StarPU application does, which names the oldest version that it accepts.
list(PREPEND CMAKE_PREFIX_PATH "${Sidus_STARPU_PREFIX}")
find_package(PkgConfig REQUIRED)
pkg_check_modules(StarPU REQUIRED IMPORTED_TARGET starpumpi-1.3)
add_executable(starpu_ring starpu_ring.c)
target_link_libraries(starpu_ring PRIVATE PkgConfig::StarPU)
