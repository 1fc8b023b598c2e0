add_subdirectory("${CMAKE_CURRENT_SOURCE_DIR}/../../shared/origami" origami)
