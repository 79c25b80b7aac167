kvassay_glob(sources */*.cpp)
add_library(kvassay_harness STATIC ${sources})
target_link_libraries(kvassay_harness
                      PUBLIC kvassay_reference kvassay_support nlohmann_json::nlohmann_json
                      PRIVATE ${CMAKE_DL_LIBS})
# Public, because the reader's fuzzer compiles some of these files again.
target_include_directories(kvassay_harness SYSTEM PUBLIC ${Boost_INCLUDE_DIRS}
                           ${KVASSAY_RAPIDJSON_DIR})
if(KVASSAY_SANITIZE)
  target_compile_options(kvassay_harness PRIVATE ${KVASSAY_RAPIDJSON_IGNORED_CHECKS})
endif()

set(device_sources backends/device/device_backend.cpp backends/device/launch_op.cpp)
# A program links one of these two, and never both: they define the same functions.
add_library(kvassay_backend_emulator OBJECT
  ${device_sources} backends/device/emulated_memory.cpp backends/device/sanitized_memory.cpp
  ${PROJECT_SOURCE_DIR}/bindings/launchers.cpp)
target_link_libraries(kvassay_backend_emulator PUBLIC kvassay_harness kvassay_emulator)

add_library(kvassay_backend_ptx STATIC backends/device/emulated_memory.cpp backends/device/ptx_memory.cpp)
target_link_libraries(kvassay_backend_ptx PUBLIC kvassay_harness kvassay_ptx)

if(KVASSAY_HAS_CUDA)
  add_library(kvassay_backend_cuda OBJECT ${device_sources})
  target_link_libraries(kvassay_backend_cuda PUBLIC kvassay_harness kvassay_named_launch)

  # The kernels are the very objects that a GPU gets. The linker takes the machine's stand-ins in
  # place of the CUDA runtime, and the machine's copies of CUDA's headers stay out of sight.
  add_library(kvassay_backend_built_in_ptx OBJECT
    ${device_sources} ${PROJECT_SOURCE_DIR}/optimized/current_device.cpp)
  target_compile_definitions(kvassay_backend_built_in_ptx PUBLIC KVASSAY_ON_PTX_MACHINE)
  target_link_libraries(kvassay_backend_built_in_ptx PUBLIC kvassay_harness kvassay_named_launch
    INTERFACE $<TARGET_OBJECTS:kvassay_ptx_host> $<LINK_ONLY:kvassay_ptx_host>
              $<LINK_ONLY:kvassay_backend_ptx>)
endif()
