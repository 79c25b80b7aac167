# Makes the harness quicker to compile, with precompiled headers. Added after all other targets.
# It is a folder of its own, since `cmake --fresh` deletes the objects of the top folder.

# kvassay_add_precompiled_headers(TARGET HEADERS HEADER... LIBRARIES LIBRARY...)
function(kvassay_add_precompiled_headers target)
  cmake_parse_arguments(arg "" "" "HEADERS;LIBRARIES" ${ARGN})
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp CONTENT "")
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_precompile_headers(${target} PRIVATE ${arg_HEADERS})
  target_link_libraries(${target} PRIVATE kvassay_options ${arg_LIBRARIES})
  # The result names files of its build folder, so ccache must not hand it to another folder. Without
  # time stamps it comes out the same each time, so ccache can keep the objects that use it.
  set_target_properties(${target} PROPERTIES CXX_COMPILER_LAUNCHER "")
  target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
endfunction()

set(headers <algorithm> <array> <chrono> <cmath> <filesystem> <functional> <map> <memory> <mutex>
            <optional> <set> <span> <string> <thread> <variant> <vector>
            <fmt/format.h> <nlohmann/json.hpp>)
set(libraries fmt::fmt nlohmann_json::nlohmann_json)
kvassay_add_precompiled_headers(kvassay_headers HEADERS ${headers} LIBRARIES ${libraries})
if(KVASSAY_TESTS)
  kvassay_add_precompiled_headers(kvassay_test_headers
    HEADERS ${headers} <gmock/gmock.h> LIBRARIES ${libraries} GTest::gmock)
  # Optimising the tests' own code would take far longer than it saves.
  target_compile_options(kvassay_test_headers PRIVATE -O0)
endif()

# Clang takes precompiled headers only with the flags that they were made with, so a target that has
# flags of its own goes without. The library's folders must compile without the harness's headers.
get_property(common_flags DIRECTORY PROPERTY COMPILE_OPTIONS)
get_property(folders DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTY SUBDIRECTORIES)
list(FILTER folders EXCLUDE REGEX "/(bindings|core|emulator|guard|optimized|precompiled_headers|python)$")
foreach(folder IN LISTS folders)
  set(provider kvassay_headers)
  set(own_flags -fPIC)  # A program would have -fPIE.
  if(folder MATCHES "tests$")
    set(provider kvassay_test_headers)
    list(APPEND own_flags -O0)
  endif()
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(type TARGET ${target} PROPERTY TYPE)
    get_property(flags TARGET ${target} PROPERTY COMPILE_OPTIONS)
    get_property(sources TARGET ${target} PROPERTY SOURCES)
    if(type MATCHES "STATIC|OBJECT|EXECUTABLE" AND "${flags}" STREQUAL "${common_flags}"
       AND "${sources}" MATCHES "\\.cpp")
      target_precompile_headers(${target} REUSE_FROM ${provider})
      target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${own_flags}>")
    endif()
  endforeach()
endforeach()
