# Never instrumented: the sanitizers' own hooks call into it, and it writes to their red zones.
kvassay_glob(sources runtime/*.cpp)
add_library(kvassay_emulator_runtime OBJECT ${sources})
kvassay_glob(sources source/*.cpp)
add_library(kvassay_emulator STATIC ${sources} $<TARGET_OBJECTS:kvassay_emulator_runtime>)
foreach(target kvassay_emulator_runtime kvassay_emulator)
  set_target_properties(${target} PROPERTIES KVASSAY_NO_SANITIZERS ON)
  target_include_directories(${target} PUBLIC include)
  target_compile_options(${target} PRIVATE -fno-omit-frame-pointer)
  target_link_libraries(${target} PUBLIC kvassay_options)
endforeach()
target_link_libraries(kvassay_emulator PRIVATE Boost::headers ${KVASSAY_BOOST_CONTEXT})
target_link_options(kvassay_emulator INTERFACE
  ${KVASSAY_SANITIZERS} LINKER:-T,${CMAKE_CURRENT_SOURCE_DIR}/source/shared_memory.ld
  LINKER:--wrap=__asan_memcpy,--wrap=__asan_memset)

kvassay_glob(sources ptx/*.cpp ptx/language/*.cpp ptx/machine/*.cpp ptx/decoding/*.cpp
             ptx/instructions/*.cpp)
add_library(kvassay_ptx STATIC ${sources} $<TARGET_OBJECTS:kvassay_emulator_runtime>)
target_include_directories(kvassay_ptx PUBLIC include)
target_link_libraries(kvassay_ptx PUBLIC kvassay_options fmt::fmt)
# A product and a sum that PTX rounds apart must not become one instruction.
target_compile_options(kvassay_ptx PRIVATE -ffp-contract=off -fno-math-errno)

# With these, a program stands in for the CUDA runtime. The loader calls some of their code before
# a sanitizer is ready.
kvassay_glob(sources ptx/host/*.cpp)
add_library(kvassay_ptx_host OBJECT ${sources})
set_target_properties(kvassay_ptx_host PROPERTIES KVASSAY_NO_SANITIZERS ON)
target_link_libraries(kvassay_ptx_host PUBLIC kvassay_ptx ${KVASSAY_LZ4} ${KVASSAY_ZSTD} ${CMAKE_DL_LIBS})
target_include_directories(kvassay_ptx_host SYSTEM PRIVATE ${KVASSAY_COMPRESSION_DIR})
target_link_options(kvassay_ptx_host INTERFACE
  LINKER:--export-dynamic-symbol=cuda*,--export-dynamic-symbol=__cuda*
  LINKER:--export-dynamic-symbol=cuTensorMapEncodeTiled)

# The library that `kvassay exec` has each process of a command load first.
add_library(kvassay-ptx-preload MODULE ptx/preload/exec_reports.cpp)
target_link_libraries(kvassay-ptx-preload PRIVATE kvassay_ptx_host kvassay_own_format)
target_link_options(kvassay-ptx-preload PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/ptx/host/exports.map)
set_target_properties(kvassay-ptx-preload PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

# Fake stacks would cost each fiber megabytes.
set(KVASSAY_EMULATED_FLAGS
  ${KVASSAY_SANITIZERS} -fsanitize-address-use-after-return=never -gline-tables-only
  -fno-omit-frame-pointer -fno-strict-aliasing -Wno-pass-failed CACHE INTERNAL "")
set(KVASSAY_GUIDING_COVERAGE
  -fsanitize-coverage=edge,inline-8bit-counters,inline-bool-flag,pc-table,control-flow,trace-cmp,trace-loads,trace-stores
  CACHE INTERNAL "")

# kvassay_emulate(TARGET [COVERAGE] SOURCES FILE...): an object library of CUDA source, compiled as
# C++ against the emulator. COVERAGE adds the counters that guide libFuzzer.
function(kvassay_emulate target)
  cmake_parse_arguments(arg "COVERAGE" "" "SOURCES" ${ARGN})
  # A source file has one language for all targets, so each gets a C++ file that includes it.
  set(wrappers)
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source FILENAME name)
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${target}/${name}.cpp)
    file(CONFIGURE OUTPUT ${wrapper} @ONLY
         CONTENT "#include \"@source@\"  // NOLINT(bugprone-suspicious-include)\n")
    list(APPEND wrappers ${wrapper})
  endforeach()

  add_library(${target} OBJECT ${wrappers})
  target_link_libraries(${target} PUBLIC kvassay_emulator)
  set(coverage -fsanitize-coverage=func,trace-loads,trace-stores)
  if(arg_COVERAGE)
    set(coverage ${KVASSAY_GUIDING_COVERAGE})
  endif()
  target_compile_options(${target} PRIVATE ${KVASSAY_EMULATED_FLAGS} ${coverage}
    # Loops that are unrolled for a GPU take a third of the time to compile.
    -fno-unroll-loops "SHELL:-mllvm -pragma-unroll-threshold=0")
endfunction()
