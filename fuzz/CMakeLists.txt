kvassay_glob(sources *.cpp)
add_library(kvassay_protocol STATIC ${sources})
target_link_libraries(kvassay_protocol PUBLIC kvassay_harness)

add_library(kvassay_jobs STATIC
  worker/c_plugin.cpp worker/fuzz_job.cpp worker/replay_job.cpp worker/serve.cpp)
target_link_libraries(kvassay_jobs PUBLIC
  kvassay_protocol kvassay_ops kvassay_c_header ${KVASSAY_LIBFUZZER} Threads::Threads ${CMAKE_DL_LIBS})

add_library(kvassay_worker OBJECT worker/main.cpp worker/sanitizer_options.cpp)
target_link_libraries(kvassay_worker PUBLIC kvassay_jobs)

add_executable(kvassay-worker-reference worker/reference_main.cpp)
target_link_libraries(kvassay-worker-reference PRIVATE kvassay_worker)

add_executable(kvassay-worker-emulator worker/emulator_main.cpp)
target_link_libraries(kvassay-worker-emulator PRIVATE
  kvassay_worker kvassay_backend_emulator kvassay_kernels_emulated)
# A plug-in that is built for the emulator calls into it.
set_target_properties(kvassay-worker-emulator PROPERTIES ENABLE_EXPORTS ON
                      LINK_LIBRARY_OVERRIDE_kvassay_emulator WHOLE_ARCHIVE)

add_executable(kvassay-worker-ptx worker/ptx_main.cpp)
target_link_libraries(kvassay-worker-ptx PRIVATE kvassay_worker kvassay_backend_ptx kvassay_ptx_host)

# The workers that run cases on the CPU, and all that run cases.
add_custom_target(kvassay_cpu_workers)
add_dependencies(kvassay_cpu_workers kvassay-worker-reference kvassay-worker-emulator kvassay-worker-ptx)
add_custom_target(kvassay_workers)
add_dependencies(kvassay_workers kvassay_cpu_workers)

if(KVASSAY_HAS_CUDA)
  add_executable(kvassay-worker-cuda worker/built_in_main.cpp)
  target_link_libraries(kvassay-worker-cuda PRIVATE kvassay_worker kvassay_backend_cuda)
  add_executable(kvassay-worker-ptx-built-in worker/built_in_main.cpp)
  target_link_libraries(kvassay-worker-ptx-built-in PRIVATE kvassay_worker kvassay_backend_built_in_ptx)
  add_dependencies(kvassay_workers kvassay-worker-cuda kvassay-worker-ptx-built-in)
endif()

# For scripts/coverage.
kvassay_emulate(kvassay_kernels_profiled COVERAGE SOURCES ${KVASSAY_KERNEL_SOURCES})
target_compile_options(kvassay_kernels_profiled PRIVATE -fprofile-instr-generate -fcoverage-mapping)
add_executable(kvassay_coverage_worker worker/emulator_main.cpp)
target_link_libraries(kvassay_coverage_worker PRIVATE
  kvassay_worker kvassay_backend_emulator kvassay_kernels_profiled)
target_link_options(kvassay_coverage_worker PRIVATE -fprofile-instr-generate)
set_target_properties(kvassay_coverage_worker PROPERTIES OUTPUT_NAME kvassay-worker-emulator
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/coverage)
set_target_properties(kvassay_kernels_profiled kvassay_coverage_worker PROPERTIES
                      EXCLUDE_FROM_ALL ON KVASSAY_NO_TIDY ON)

# With instrumented copies of the reader, which the linker takes in place of the harness's.
kvassay_glob(reader_sources ${PROJECT_SOURCE_DIR}/harness/cases/*.cpp
             ${PROJECT_SOURCE_DIR}/harness/files/*.cpp ${PROJECT_SOURCE_DIR}/harness/json/*.cpp
             ${PROJECT_SOURCE_DIR}/support/*.cpp)
add_executable(kvassay-fuzz-reader EXCLUDE_FROM_ALL reader/main.cpp ${reader_sources})
target_link_libraries(kvassay-fuzz-reader PRIVATE kvassay_ops)
target_compile_options(kvassay-fuzz-reader PRIVATE
  ${KVASSAY_SANITIZERS} -fsanitize=fuzzer -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS
  ${KVASSAY_RAPIDJSON_IGNORED_CHECKS})
target_link_options(kvassay-fuzz-reader PRIVATE ${KVASSAY_SANITIZERS} -fsanitize=fuzzer)

get_target_property(ptx_sources kvassay_ptx SOURCES)
add_executable(kvassay-fuzz-ptx EXCLUDE_FROM_ALL ptx_reader/main.cpp ${ptx_sources})
target_link_libraries(kvassay-fuzz-ptx PRIVATE kvassay_emulator_runtime fmt::fmt)
target_compile_options(kvassay-fuzz-ptx PRIVATE
  ${KVASSAY_SANITIZERS} -fsanitize=fuzzer -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS)
target_link_options(kvassay-fuzz-ptx PRIVATE ${KVASSAY_SANITIZERS} -fsanitize=fuzzer)
