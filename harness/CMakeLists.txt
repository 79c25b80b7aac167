kvassay_glob(sources *.cpp backends/*.cpp cases/*.cpp generation/*.cpp judging/*.cpp memory/*.cpp
             ../ops/*.cpp plugins/*.cpp shrinking/*.cpp)
add_library(kvassay_harness STATIC ${sources})
target_link_libraries(kvassay_harness
                      PUBLIC kvassay_reference kvassay_support nlohmann_json::nlohmann_json
                      PRIVATE ${CMAKE_DL_LIBS})
# Public, because the reader's fuzzer compiles cases/*.cpp again.
target_include_directories(kvassay_harness SYSTEM PUBLIC ${Boost_INCLUDE_DIRS}
                           ${KVASSAY_RAPIDJSON_DIR})
if(KVASSAY_SANITIZE)
  target_compile_options(kvassay_harness PRIVATE ${KVASSAY_RAPIDJSON_IGNORED_CHECKS})
endif()

set(device_sources backends/device/device_backend.cpp backends/device/launch_op.cpp)
# A program links one of these two, and never both: they define the same functions.
add_library(kvassay_backend_emulator OBJECT
  ${device_sources} backends/device/emulator_memory.cpp)
target_link_libraries(kvassay_backend_emulator PUBLIC kvassay_harness kvassay_emulator)

if(KVASSAY_HAS_CUDA)
  add_library(kvassay_backend_cuda OBJECT ${device_sources})
  target_link_libraries(kvassay_backend_cuda PUBLIC kvassay_harness kvassay_kernels)
endif()

# The simulated engine. A program links it with one of its two models.
kvassay_glob(sources simulation/*.cpp)
add_library(kvassay_simulation STATIC ${sources})
target_link_libraries(kvassay_simulation PUBLIC kvassay_harness)
kvassay_emulate(kvassay_model_emulator SOURCES simulation/model.cu)
target_link_libraries(kvassay_model_emulator PUBLIC kvassay_simulation
                      INTERFACE $<TARGET_OBJECTS:kvassay_guard_emulated>)
if(KVASSAY_HAS_CUDA)
  add_library(kvassay_model_cuda OBJECT simulation/model.cu)
  target_link_libraries(kvassay_model_cuda PUBLIC kvassay_simulation kvassay_kernels)
endif()
