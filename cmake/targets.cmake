# What every target of the project has in common.
set(KVASSAY_SANITIZERS -fsanitize=address,undefined -fno-sanitize-recover=all)
set(KVASSAY_RAPIDJSON_IGNORED_CHECKS
  -fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/rapidjson_ignored_checks.txt)

add_library(kvassay_options INTERFACE)
target_include_directories(kvassay_options INTERFACE ${PROJECT_SOURCE_DIR})
# A flag and not a compile feature, since CMake 3.25 does not know that nvcc has C++20.
target_compile_options(kvassay_options INTERFACE -std=c++20)
if(KVASSAY_TOOLS AND KVASSAY_TESTS)
  # Not on the target, which would pass them on to whoever links the library.
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Werror;-Wno-missing-designated-field-initializers>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-lineinfo;-Werror=all-warnings>")
endif()
if(KVASSAY_SANITIZE)
  target_compile_options(kvassay_options INTERFACE
    "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:KVASSAY_NO_SANITIZERS>>>:${KVASSAY_SANITIZERS}>"
    -gline-tables-only -D_GLIBCXX_ASSERTIONS)
  target_link_options(kvassay_options INTERFACE ${KVASSAY_SANITIZERS})
endif()

# kvassay_glob(VARIABLE PATTERN...): so that a new op's files need no line in a CMakeLists.txt.
macro(kvassay_glob variable)
  file(GLOB ${variable} CONFIGURE_DEPENDS ${ARGN})
endmacro()
