# Installs the headers and a CMake package under PREFIX. Upstream's project needs a HIP compiler even
# for that. Run it with `cmake -P` at the top of the source.

cmake_minimum_required(VERSION 3.19)
include(CMakePackageConfigHelpers)

file(COPY include/ck include/ck_tile library/include/ck DESTINATION "${PREFIX}/include"
  PATTERN *.in EXCLUDE)

set(CMAKE_PROJECT_VERSION "${VERSION}")
string(REPLACE . ";" numbers "${VERSION}")
list(POP_FRONT numbers
  CMAKE_PROJECT_VERSION_MAJOR CMAKE_PROJECT_VERSION_MINOR CMAKE_PROJECT_VERSION_PATCH)
set(CK_ENABLE_ALL_DTYPES ON)
set(CK_ENABLE_DL_KERNELS ON)
foreach(header config.h version.h)
  configure_file("include/ck/${header}.in" "${PREFIX}/include/ck/${header}")
endforeach()

set(package "${PREFIX}/share/cmake/composable_kernel/composable_kernelConfig")
set(CMAKE_CXX_STANDARD 20)
configure_file(Config.cmake.in "${package}.cmake" @ONLY)
write_basic_package_version_file("${package}Version.cmake"
  VERSION "${VERSION}" COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
