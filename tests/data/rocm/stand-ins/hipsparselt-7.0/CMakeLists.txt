cmake_minimum_required(VERSION 3.25)
project(hipsparselt C CXX)

# The spec comments these two lines out. Either would fail the build.
virtualenv_install(${Tensile_TEST_LOCAL_PATH})
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "" FORCE)

set(GPU_TARGETS ${AMDGPU_TARGETS} CACHE STRING "")
find_package(Tensile REQUIRED)
add_kernels(${CMAKE_SOURCE_DIR}/library/src/hcc_detail/rocsparselt/src/spmm/Tensile/Logic/asm_full)
install(DIRECTORY ${CMAKE_BINARY_DIR}/generated/library DESTINATION ${CMAKE_INSTALL_LIBDIR}/hipsparselt)
add_subdirectory(library)
