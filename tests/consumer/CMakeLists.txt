# An engine that links the kernels, as docs/library.md shows, with the system's default compiler.
cmake_minimum_required(VERSION 3.25)
project(engine LANGUAGES CXX)

add_subdirectory(../.. kvassay)
add_executable(engine engine.cpp)
target_link_libraries(engine PRIVATE kvassay::kernels)
