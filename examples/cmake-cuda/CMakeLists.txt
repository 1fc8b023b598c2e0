# It has no spec and no install rules: `specnix build examples/cmake-cuda --arch 90`.
cmake_minimum_required(VERSION 3.24)
project(squares VERSION 1.0 LANGUAGES CXX CUDA)

set(CMAKE_CUDA_ARCHITECTURES native)
find_package(CUDAToolkit REQUIRED)

add_library(squares SHARED squares.cu)
add_executable(print-squares main.cpp)
target_link_libraries(print-squares PRIVATE squares CUDA::cudart)
