cmake_minimum_required(VERSION 3.16)
project(consumer CXX)

find_package(Sidus 0.1 REQUIRED COMPONENTS mpi)
add_executable(hello hello.cpp)
target_link_libraries(hello PRIVATE Sidus::sidus)
add_executable(ring ring.cpp)
target_link_libraries(ring PRIVATE Sidus::mpi)
