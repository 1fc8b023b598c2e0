# Takes the place of Debian's file, which works only in Debian's own folders.

include(CMakeFindDependencyMacro)
find_dependency(hip)

if(NOT TARGET roc::hipsparselt)
  get_filename_component(_hipsparselt_lib "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
  get_filename_component(_hipsparselt_include "${_hipsparselt_lib}/../include" ABSOLUTE)
  add_library(roc::hipsparselt SHARED IMPORTED)
  set_target_properties(roc::hipsparselt PROPERTIES
    IMPORTED_LOCATION "${_hipsparselt_lib}/libhipsparselt.so"
    INTERFACE_INCLUDE_DIRECTORIES "${_hipsparselt_include}"
    INTERFACE_LINK_LIBRARIES hip::host)
endif()
