# Sets KVASSAY_HAS_CUDA. Without a usable nvcc, everything but the cuda backend still builds.
set(KVASSAY_HAS_CUDA OFF)
if(NOT KVASSAY_CUDA)
  return()
endif()

find_program(KVASSAY_NVCC NAMES $ENV{CUDACXX} nvcc PATHS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin)
if(NOT KVASSAY_NVCC OR NOT EXISTS "${KVASSAY_NVCC}")
  unset(KVASSAY_NVCC CACHE)
  message(STATUS "No nvcc found: building without the cuda backend")
  return()
endif()

execute_process(COMMAND ${KVASSAY_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
string(REGEX MATCH "release ([0-9.]+)" nvcc_release "${nvcc_banner}")
if(NOT nvcc_release OR CMAKE_MATCH_1 VERSION_LESS 12)
  message(WARNING "${KVASSAY_NVCC} is older than CUDA 12: building without the cuda backend")
  return()
endif()

# nvcc refuses a host compiler that is too new, or that is not there.
if(NOT KVASSAY_NVCC_WORKS)
  if(DEFINED ENV{CUDAHOSTCXX})
    set(host_flags -ccbin $ENV{CUDAHOSTCXX})
  elseif(CMAKE_CUDA_HOST_COMPILER)
    set(host_flags -ccbin ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  file(WRITE ${PROJECT_BINARY_DIR}/probe.cu "__global__ void probe() {}\n")
  execute_process(COMMAND ${KVASSAY_NVCC} ${host_flags} -std=c++20 -c probe.cu
                  WORKING_DIRECTORY ${PROJECT_BINARY_DIR} RESULT_VARIABLE failed ERROR_VARIABLE why)
  if(failed)
    message(WARNING "${KVASSAY_NVCC} does not work: building without the cuda backend\n${why}")
    return()
  endif()
  set(KVASSAY_NVCC_WORKS ON CACHE INTERNAL "")

  # GCC's OpenMP, which is also PyTorch's, so that the two share their threads.
  file(WRITE ${PROJECT_BINARY_DIR}/probe.cu "#include <omp.h>\n#ifdef __clang__\n#error\n#endif\n")
  execute_process(COMMAND ${KVASSAY_NVCC} ${host_flags} -Xcompiler=-fopenmp -E probe.cu
                  WORKING_DIRECTORY ${PROJECT_BINARY_DIR} RESULT_VARIABLE failed
                  OUTPUT_QUIET ERROR_QUIET)
  set(KVASSAY_LACKS_GOMP ${failed} CACHE INTERNAL "")
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${KVASSAY_NVCC})
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90-real 90-virtual)
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
set(KVASSAY_HAS_CUDA ON)
