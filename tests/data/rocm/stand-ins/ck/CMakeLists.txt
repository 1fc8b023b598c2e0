cmake_minimum_required(VERSION 3.21)
project(composable_kernel CXX)

set(GPU_TARGETS ${AMDGPU_TARGETS} CACHE STRING "")
find_package(hip REQUIRED)

add_library(device_operations STATIC gemm.cpp)
add_library(utility STATIC utility.cpp)
target_link_libraries(device_operations PRIVATE hip::device)

install(TARGETS device_operations utility EXPORT composable_kernelConfig)
install(EXPORT composable_kernelConfig DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/composable_kernel)
install(FILES LICENSE DESTINATION share/doc/composablekernel)

set(gpu tensor_operation/gpu)
set(instances library/tensor_operation_instance)
foreach(folder
    . host_utility problem_transform tensor tensor_description utility library/utility
    ${gpu}/block ${gpu}/device ${gpu}/device/impl ${gpu}/element ${gpu}/grid ${gpu}/thread ${gpu}/warp
    ${gpu}/grid/batchnorm_multiblock ${gpu}/grid/gemm_layernorm tensor_operation/operator_transform
    library/reference_tensor_operation/cpu library/reference_tensor_operation/gpu
    ${instances} ${instances}/gpu ${instances}/gpu/quantization ${instances}/gpu/reduce
    ${instances}/gpu/softmax)
  install(FILES stand_in.hpp DESTINATION include/ck/${folder})
endforeach()
