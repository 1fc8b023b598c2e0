cmake_minimum_required(VERSION 3.24)
project(gpu_sum LANGUAGES CXX CUDA)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
python_add_library(gpu_sum MODULE WITH_SOABI module.cpp sum.cu)
install(TARGETS gpu_sum DESTINATION .)
