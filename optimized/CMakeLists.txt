kvassay_glob(kernels *.cu)
kvassay_glob(host_sources *.cpp)
set(KVASSAY_KERNEL_SOURCES ${kernels} ${host_sources} PARENT_SCOPE)

kvassay_emulate(kvassay_kernels_emulated COVERAGE SOURCES ${kernels} ${host_sources})
target_link_libraries(kvassay_kernels_emulated PUBLIC kvassay_core)

if(KVASSAY_HAS_CUDA)
  add_library(kvassay_kernels STATIC ${kernels} ${host_sources})
  add_library(kvassay::kernels ALIAS kvassay_kernels)
  target_include_directories(kvassay_kernels PUBLIC include)
  target_link_libraries(kvassay_kernels PUBLIC kvassay_core CUDA::cudart_static)
endif()
