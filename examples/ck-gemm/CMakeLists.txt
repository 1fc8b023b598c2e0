cmake_minimum_required(VERSION 3.21)
project(ck-gemm CXX)

find_package(composable_kernel 1.1 REQUIRED COMPONENTS device_gemm_operations)

add_executable(ck-gemm main.cpp)
target_link_libraries(ck-gemm PRIVATE composable_kernel::device_gemm_operations)
