include(FetchContent)
FetchContent_Declare(nanobind GIT_REPOSITORY https://git.invalid/nanobind.git)
FetchContent_MakeAvailable(nanobind)
if(NOT COMMAND nanobind_add_module)
  message(FATAL_ERROR "nanobind was not found")
endif()

# Python's own interface spares the tests a build of nanobind.
Python_add_library(rocisa MODULE WITH_SOABI rocisa.cpp)
