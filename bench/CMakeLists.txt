add_library(kvassay_workloads STATIC workloads.cpp)
target_link_libraries(kvassay_workloads PUBLIC kvassay_harness)

if(KVASSAY_HAS_CUDA)
  find_package(benchmark REQUIRED)
  add_executable(kvassay-bench main.cpp)
  target_link_libraries(kvassay-bench PRIVATE
    kvassay_workloads kvassay_backend_cuda benchmark::benchmark)
endif()
