find_package(hip REQUIRED)
find_package(hipsparse REQUIRED)
find_package(msgpack-cxx REQUIRED)

add_library(hipsparselt SHARED prune.cpp)
set_target_properties(hipsparselt PROPERTIES SOVERSION 0)
target_link_libraries(hipsparselt PRIVATE hip::device)

install(TARGETS hipsparselt EXPORT hipsparselt-config LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(EXPORT hipsparselt-config NAMESPACE roc:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/hipsparselt)
install(FILES hipsparselt.h DESTINATION include/hipsparselt)
install(FILES ../LICENSE.md DESTINATION share/doc/hipsparselt)
