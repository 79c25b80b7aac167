# The library's handling of CUDA's contexts, on a stand-in for a machine with two GPUs. The stand-in
# has the driver's file name, so it stays in this folder, where no other program looks.
add_library(kvassay_fake_cuda SHARED fake_cuda.cpp)
set_target_properties(kvassay_fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_include_directories(kvassay_fake_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(kvassay_fake_cuda PRIVATE kvassay_options)

add_executable(kvassay-test-two-gpus contexts_test.cpp
  ${PROJECT_SOURCE_DIR}/optimized/current_device.cpp
  ${PROJECT_SOURCE_DIR}/optimized/device_allocator.cpp)
target_link_libraries(kvassay-test-two-gpus PRIVATE
  kvassay_fake_cuda kvassay_core GTest::gmock GTest::gtest_main ${CMAKE_DL_LIBS})
# An RPATH, unlike a RUNPATH, is searched before LD_LIBRARY_PATH, which may hold the real driver.
target_link_options(kvassay-test-two-gpus PRIVATE LINKER:--disable-new-dtags)
gtest_discover_tests(kvassay-test-two-gpus DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                     PROPERTIES LABELS unit)
