find_package(rapidcheck REQUIRED)
include(GoogleTest)

# The same properties for the emulator and for a GPU.
kvassay_test(. NAME properties BACKEND emulator
             rapidcheck kvassay_backend_emulator kvassay_kernels_emulated)
if(KVASSAY_HAS_CUDA)
  kvassay_test(. NAME properties BACKEND cuda rapidcheck kvassay_backend_cuda)
endif()
