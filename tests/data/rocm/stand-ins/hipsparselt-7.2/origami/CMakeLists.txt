install(FILES CMakeLists.txt DESTINATION include/origami)
