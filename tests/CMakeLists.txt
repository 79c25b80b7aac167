find_package(GTest REQUIRED GLOBAL)
include(GoogleTest)
include(mutants/mutants.cmake)

kvassay_glob(sources support/*.cpp)
add_library(kvassay_test_support STATIC ${sources})
target_link_libraries(kvassay_test_support PUBLIC kvassay_ops GTest::gmock)
target_compile_definitions(kvassay_test_support PRIVATE
  KVASSAY_SOURCE_DIR="${PROJECT_SOURCE_DIR}" KVASSAY_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

# kvassay_test(FOLDER [NAME NAME] [BACKEND NAME] [FILES PATTERN] LIBRARY...): a program of the
# folder's C++ files, named and labelled for the folder unless NAME is given.
function(kvassay_test folder)
  cmake_parse_arguments(arg "" "NAME;BACKEND;FILES" "" ${ARGN})
  if(NOT arg_NAME)
    set(arg_NAME ${folder})
  endif()
  if(NOT arg_FILES)
    set(arg_FILES *.cpp)
  endif()
  set(program kvassay-test-${arg_NAME})
  if(arg_BACKEND)
    string(APPEND program -${arg_BACKEND})
    set(prefix TEST_PREFIX ${arg_BACKEND}.)
  endif()
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  cmake_path(APPEND folder ${arg_FILES} OUTPUT_VARIABLE pattern)
  kvassay_glob(sources ${pattern})
  add_executable(${program} ${sources})
  target_link_libraries(${program} PRIVATE kvassay_test_support ${arg_UNPARSED_ARGUMENTS})
  # A suite whose name begins with Slow runs only in `scripts/test --full`.
  set(options ${prefix} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
  gtest_discover_tests(${program} ${options} TEST_FILTER -Slow* PROPERTIES LABELS ${arg_NAME} TIMEOUT 900)
  gtest_discover_tests(${program} ${options} TEST_FILTER Slow* PROPERTIES LABELS slow TIMEOUT 900)
endfunction()

kvassay_glob(kernel_tests emulator/*.cu)
kvassay_emulate(kvassay_emulator_tests SOURCES ${kernel_tests})
target_link_libraries(kvassay_emulator_tests PRIVATE GTest::gmock)

kvassay_test(unit kvassay_campaign kvassay_bench_run)
kvassay_test(emulator kvassay_emulator_tests kvassay_backend_emulator kvassay_kernels_emulated
             kvassay_bench)
kvassay_test(device BACKEND emulator kvassay_backend_emulator kvassay_kernels_emulated
             kvassay_guard_emulated kvassay_bench)
kvassay_test(cli kvassay_campaign kvassay_bench)
kvassay_test(slow)
add_dependencies(kvassay-test-cli kvassay kvassay_mutant_workers)
add_dependencies(kvassay-test-slow kvassay)

# The C interface as a plug-in.
set(bindings ${PROJECT_SOURCE_DIR}/bindings)
add_library(c-export-emulator MODULE
  plugins/c_export.cpp ${bindings}/c_api.cpp ${bindings}/launchers.cpp ${bindings}/named_launch.cpp
  $<TARGET_OBJECTS:kvassay_kernels_emulated>)
target_link_libraries(c-export-emulator PRIVATE kvassay_core kvassay_c_header)
target_include_directories(c-export-emulator PRIVATE ${PROJECT_SOURCE_DIR}/emulator/include)
target_link_options(c-export-emulator PRIVATE
  LINKER:-Bsymbolic,--wrap=__asan_memcpy,--wrap=__asan_memset
  LINKER:-T,${PROJECT_SOURCE_DIR}/emulator/source/shared_memory.ld)
set(exports c-export-emulator)
if(KVASSAY_HAS_CUDA)
  add_library(c-export-cuda MODULE plugins/c_export.cpp)
  target_link_libraries(c-export-cuda PRIVATE kvassay_options kvassay::c)
  list(APPEND exports c-export-cuda)
endif()
set_target_properties(${exports} PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
add_dependencies(kvassay-test-cli ${exports})

# kvassay_python_test(NAME FILE LABEL PYTEST_ARGUMENT...)
function(kvassay_python_test name file label)
  set(environment
      PYTHONPATH=${PROJECT_BINARY_DIR}/site-packages KVASSAY_BUILD_DIR=${PROJECT_BINARY_DIR}
      KVASSAY_CXX=${CMAKE_CXX_COMPILER} KVASSAY_CUDA_HOST=${CMAKE_CUDA_HOST_COMPILER}
      KVASSAY_EIGEN=$<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>)
  # ctest starts the costliest tests first. A long test that started last would run alone.
  file(SIZE ${file} cost)
  if(name MATCHES "wheel|install|consumers")
    set(cost 1000000)
  endif()
  add_test(NAME python.${name} COMMAND ${Python_EXECUTABLE} -B -m pytest -q -rs ${file} ${ARGN})
  set_tests_properties(python.${name} PROPERTIES LABELS ${label} TIMEOUT 5400 COST ${cost}
    ENVIRONMENT "${environment}" SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped(, [0-9]+ deselected)? in ")
endfunction()

# Only `scripts/test --full` runs these files, and the tests of other files that are marked as slow.
set(slow_files test_consumers test_findings test_github_action test_installation test_machine_code
               test_night_verdicts test_nightly_slow test_ptx_reader test_report_page
               test_reproducers test_slurm test_source_install test_wheel)
if(KVASSAY_PYTHON)
  kvassay_glob(python_tests python/test_*.py)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${python_tests})
  foreach(file IN LISTS python_tests)
    cmake_path(GET file STEM name)
    file(STRINGS ${file} slow_marks REGEX "pytest\\.mark\\.slow")
    if(name IN_LIST slow_files)
      kvassay_python_test(${name} ${file} slow)
      continue()
    endif()
    kvassay_python_test(${name} ${file} python -m "not slow")
    if(slow_marks)
      kvassay_python_test(${name}.slow ${file} slow -m slow)
    endif()
  endforeach()
endif()

add_test(NAME TheReaderSurvivesFuzzing COMMAND sh -c
  "mkdir -p reader && exec \"$0\" -max_total_time=90 -max_len=4000 -verbosity=0 reader \"$1\""
  $<TARGET_FILE:kvassay-fuzz-reader> ${PROJECT_SOURCE_DIR}/corpus)
set_tests_properties(TheReaderSurvivesFuzzing PROPERTIES LABELS slow)

if(KVASSAY_HAS_CUDA)
  kvassay_test(device BACKEND cuda kvassay_backend_cuda kvassay_bench)
  kvassay_test(device BACKEND ptx FILES *attention_test.cpp kvassay_backend_built_in_ptx kvassay_bench)
  set_property(SOURCE support/gpu.cpp PROPERTY COMPILE_DEFINITIONS KVASSAY_HAS_CUDA)
  # So that a test can play a driver that refuses Hopper's tensor maps.
  target_link_options(kvassay-test-device-cuda PRIVATE LINKER:--wrap=cudaGetDriverEntryPointByVersion)
  add_subdirectory(two_gpus)
endif()
