cmake_minimum_required(VERSION 3.25)
project(hipsparselt CXX)

foreach(part CLIENT DEVICE)
  option(HIPSPARSELT_ENABLE_${part} "On, as upstream has it" ON)
  if(HIPSPARSELT_ENABLE_${part})
    message(FATAL_ERROR "The spec must turn HIPSPARSELT_ENABLE_${part} off")
  endif()
endforeach()

add_subdirectory("${HIPSPARSELT_HIPBLASLT_PATH}" hipblaslt)
add_subdirectory(library)
