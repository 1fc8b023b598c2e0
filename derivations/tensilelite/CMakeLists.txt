# Builds tensilelite alone. Upstream builds it only as a part of hipBLASLt, and installs none of it.

cmake_minimum_required(VERSION 3.25)
project(tensilelite CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(hip REQUIRED)

set(HIPBLASLT_BUNDLE_PYTHON_DEPS ON)
# rocisa would download nanobind.
set(FETCHCONTENT_TRY_FIND_PACKAGE_MODE ALWAYS)
add_subdirectory(tensilelite/rocisa)

install(TARGETS rocisa DESTINATION "${PYTHON_FOLDER}")
install(DIRECTORY tensilelite/Tensile DESTINATION "${PYTHON_FOLDER}" USE_SOURCE_PERMISSIONS
  PATTERN Tests EXCLUDE)
