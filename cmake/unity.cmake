# Compiles the C++ files of a folder a few at a time, as one unit. The compiler and clang-tidy then
# work through the headers and their templates only once for them all. So two files of a folder must
# not define the same private name. The preset `sanitize` compiles each file by itself.
set(KVASSAY_FILES_IN_A_UNIT 12)

# Sets `unit` to the name of the unit of this source file, which is the same in every target.
function(kvassay_unit_of source)
  cmake_path(GET source PARENT_PATH folder)
  file(GLOB neighbours ${folder}/*.cpp)
  list(FIND neighbours ${source} place)
  list(LENGTH neighbours count)
  math(EXPR number "${place} * ((${count} - 1) / ${KVASSAY_FILES_IN_A_UNIT} + 1) / ${count}")
  cmake_path(GET folder FILENAME name)
  set(unit ${name}_${number} PARENT_SCOPE)
endfunction()

function(kvassay_compile_in_units target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_property(folder TARGET ${target} PROPERTY SOURCE_DIR)
  get_property(sources TARGET ${target} PROPERTY SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  # Kernels stay apart, since their time goes into their own code.
  list(FILTER sources EXCLUDE REGEX "\\.cu\\.cpp$|kernels[a-z_]*/[^/]*$")
  # So do the ops' rules, which all use the same private names.
  list(FILTER sources EXCLUDE REGEX "/core/ops/[^/]*$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder} NORMALIZE)
    get_property(definitions SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_DEFINITIONS)
    if(NOT definitions)
      kvassay_unit_of(${source})
      set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${unit})
    endif()
  endforeach()
endfunction()

foreach(folder bench campaign cli core emulator fuzz guard harness ops property_tests reference support
               tests)
  if(KVASSAY_TESTS OR NOT folder MATCHES "tests$")
    get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      kvassay_compile_in_units(${target})
    endforeach()
  endif()
endforeach()
