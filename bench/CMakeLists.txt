kvassay_glob(sources *.cpp)
add_library(kvassay_bench STATIC ${sources})
target_link_libraries(kvassay_bench PUBLIC kvassay_ops)

add_library(kvassay_bench_run STATIC run/sampling.cpp run/session.cpp run/subject.cpp)
target_link_libraries(kvassay_bench_run PUBLIC kvassay_bench PRIVATE benchmark::benchmark)
target_compile_definitions(kvassay_bench_run PRIVATE KVASSAY_VERSION="${PROJECT_VERSION}")

add_executable(kvassay-worker-bench worker/main.cpp)
target_link_libraries(kvassay-worker-bench PRIVATE kvassay_bench_run)

if(KVASSAY_HAS_CUDA)
  kvassay_glob(gpu_sources gpu/*.cpp gpu/*.cu)
  add_library(kvassay_bench_gpu STATIC ${gpu_sources})
  target_link_libraries(kvassay_bench_gpu PUBLIC kvassay_bench_run kvassay_backend_cuda)
  target_compile_definitions(kvassay_bench_gpu INTERFACE KVASSAY_HAS_CUDA)
  target_link_libraries(kvassay-worker-bench PRIVATE kvassay_bench_gpu)
endif()

# Never run: it is how clang-tidy gets to see the probes.
if(KVASSAY_TESTS)
  kvassay_emulate(kvassay_probes_emulated SOURCES gpu/probes.cu)
endif()
