kvassay_glob(sources *.cpp */*.cpp)
add_library(kvassay_campaign STATIC ${sources})
target_link_libraries(kvassay_campaign PUBLIC kvassay_bench kvassay_protocol)

# `kvassay build` compiles a plug-in in C or C++ as the emulator's own kernels are compiled.
string(REGEX MATCH "^[0-9]+" clang_major ${CMAKE_CXX_COMPILER_VERSION})
cmake_path(GET CMAKE_CXX_COMPILER FILENAME clang)
list(JOIN KVASSAY_EMULATED_FLAGS " " flags)
set_property(SOURCE compiler/build_plugin.cpp PROPERTY COMPILE_DEFINITIONS
  KVASSAY_CLANG="${clang}"
  KVASSAY_CLANG_MAJOR="${clang_major}"
  KVASSAY_EMULATED_FLAGS="${flags} ${KVASSAY_GUIDING_COVERAGE}")
