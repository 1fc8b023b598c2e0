execute_process(COMMAND ${Tensile_PREFIX}/bin/TensileGetPath COMMAND_ERROR_IS_FATAL ANY)
find_program(Tensile_BUNDLER clang-offload-bundler PATHS /opt/rocm/llvm/bin NO_DEFAULT_PATH REQUIRED)
find_file(Tensile_DEVICE_LIBRARY ocml.bc PATHS $ENV{DEVICE_LIB_PATH} NO_DEFAULT_PATH REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
add_subdirectory(${Tensile_TEST_LOCAL_PATH}/rocisa rocisa)

function(add_kernels logic)
  add_custom_target(kernels ALL VERBATIM DEPENDS rocisa
    COMMAND ${CMAKE_COMMAND} -E env --modify PYTHONPATH=path_list_prepend:$<TARGET_FILE_DIR:rocisa>
      ${Python_EXECUTABLE} -m Tensile.TensileCreateLibrary "--architecture=${AMDGPU_TARGETS}"
      --library-format=${Tensile_LIBRARY_FORMAT} ${logic} generated HIP)
endfunction()
