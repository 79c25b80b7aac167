kvassay_glob(kernels */*.cu)
kvassay_glob(host_sources *.cpp */*.cpp)
set(KVASSAY_KERNEL_SOURCES ${kernels} ${host_sources} PARENT_SCOPE)

if(KVASSAY_TOOLS)
  kvassay_emulate(kvassay_kernels_emulated COVERAGE SOURCES ${kernels} ${host_sources})
  target_link_libraries(kvassay_kernels_emulated PUBLIC kvassay_core)
elseif(NOT KVASSAY_HAS_CUDA)
  message(FATAL_ERROR "kvassay::kernels needs nvcc 12 or later")
endif()

if(KVASSAY_HAS_CUDA)
  add_library(kvassay_kernels STATIC ${kernels} ${host_sources})
  target_include_directories(kvassay_kernels PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_libraries(kvassay_kernels PUBLIC kvassay_core CUDA::cudart_static ${CMAKE_DL_LIBS})

  # wgmma is in sm_90a alone, which CMake 3.25 cannot name.
  if(CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)(90|all|native)")
    add_library(kvassay_hopper OBJECT
      attention/hopper/attention_hopper.cu attention/hopper/attention_hopper_paged.cu)
    set_target_properties(kvassay_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
    target_compile_options(kvassay_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)
    target_link_libraries(kvassay_hopper PRIVATE kvassay_options)
    target_sources(kvassay_kernels PRIVATE $<TARGET_OBJECTS:kvassay_hopper>)
    target_compile_definitions(kvassay_kernels PRIVATE KVASSAY_HAS_HOPPER)
  endif()
endif()
