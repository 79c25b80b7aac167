kvassay_glob(sources *.cpp)
add_library(kvassay_protocol STATIC ${sources})
target_link_libraries(kvassay_protocol PUBLIC kvassay_harness)

execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-resource-dir
                OUTPUT_VARIABLE resource_dir OUTPUT_STRIP_TRAILING_WHITESPACE)
find_library(KVASSAY_LIBFUZZER REQUIRED NO_DEFAULT_PATH
  NAMES clang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR} clang_rt.fuzzer_no_main
  PATHS ${resource_dir}/lib/linux ${resource_dir}/lib/${CMAKE_SYSTEM_PROCESSOR}-pc-linux-gnu
        ${resource_dir}/lib/${CMAKE_SYSTEM_PROCESSOR}-unknown-linux-gnu)

add_library(kvassay_worker OBJECT
  worker/main.cpp worker/fuzz_job.cpp worker/replay_job.cpp worker/sanitizer_options.cpp)
target_link_libraries(kvassay_worker PUBLIC kvassay_protocol ${KVASSAY_LIBFUZZER} Threads::Threads)

add_executable(kvassay-worker-reference worker/reference_main.cpp)
target_link_libraries(kvassay-worker-reference PRIVATE kvassay_worker)

add_executable(kvassay-worker-emulator worker/device_main.cpp)
target_link_libraries(kvassay-worker-emulator PRIVATE
  kvassay_worker kvassay_backend_emulator kvassay_kernels_emulated)

add_custom_target(kvassay_workers)
add_dependencies(kvassay_workers kvassay-worker-reference kvassay-worker-emulator)

if(KVASSAY_HAS_CUDA)
  add_executable(kvassay-worker-cuda worker/device_main.cpp)
  target_link_libraries(kvassay-worker-cuda PRIVATE kvassay_worker kvassay_backend_cuda)
  add_dependencies(kvassay_workers kvassay-worker-cuda)
endif()

# For scripts/coverage.
kvassay_emulate(kvassay_kernels_profiled COVERAGE SOURCES ${KVASSAY_KERNEL_SOURCES})
target_compile_options(kvassay_kernels_profiled PRIVATE -fprofile-instr-generate -fcoverage-mapping)
add_executable(kvassay_coverage_worker worker/device_main.cpp)
target_link_libraries(kvassay_coverage_worker PRIVATE
  kvassay_worker kvassay_backend_emulator kvassay_kernels_profiled)
target_link_options(kvassay_coverage_worker PRIVATE -fprofile-instr-generate)
set_target_properties(kvassay_coverage_worker PROPERTIES OUTPUT_NAME kvassay-worker-emulator
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/coverage)
set_target_properties(kvassay_kernels_profiled kvassay_coverage_worker PROPERTIES
                      EXCLUDE_FROM_ALL ON KVASSAY_NO_TIDY ON)

# With instrumented copies of the reader, which the linker takes in place of the harness's.
kvassay_glob(reader_sources ${PROJECT_SOURCE_DIR}/harness/cases/*.cpp)
add_executable(kvassay-fuzz-reader EXCLUDE_FROM_ALL reader/main.cpp ${reader_sources})
target_link_libraries(kvassay-fuzz-reader PRIVATE kvassay_harness)
target_compile_options(kvassay-fuzz-reader PRIVATE
  ${KVASSAY_SANITIZERS} -fsanitize=fuzzer -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS)
target_link_options(kvassay-fuzz-reader PRIVATE ${KVASSAY_SANITIZERS} -fsanitize=fuzzer)
