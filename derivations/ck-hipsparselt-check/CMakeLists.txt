cmake_minimum_required(VERSION 3.21)
project(ck-hipsparselt-check CXX)

include(GNUInstallDirs)
find_package(composable_kernel 1.2 REQUIRED COMPONENTS device_gemm_operations)
find_package(hipsparselt REQUIRED)

add_executable(ck-hipsparselt-check main.cpp with_ck.cpp with_hipsparselt.cpp)
target_link_libraries(ck-hipsparselt-check PRIVATE
  composable_kernel::device_gemm_operations roc::hipsparselt)

install(TARGETS ck-hipsparselt-check)
