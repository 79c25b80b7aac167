# The command runs the simulator, so it is built even without the tests.

# The simulated engine. A program links it with one of its two models.
kvassay_glob(sources *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(kvassay_simulation STATIC ${sources})
target_link_libraries(kvassay_simulation PUBLIC kvassay_harness)
kvassay_emulate(kvassay_model_emulator SOURCES model.cu)
target_link_libraries(kvassay_model_emulator PUBLIC kvassay_simulation
                      INTERFACE $<TARGET_OBJECTS:kvassay_guard_emulated>)
if(KVASSAY_HAS_CUDA)
  add_library(kvassay_model_cuda OBJECT model.cu)
  target_link_libraries(kvassay_model_cuda PUBLIC kvassay_simulation kvassay_kernels)
endif()

add_library(kvassay_simulator OBJECT main.cpp ${PROJECT_SOURCE_DIR}/fuzz/worker/sanitizer_options.cpp)
target_link_libraries(kvassay_simulator PUBLIC kvassay_simulation ${KVASSAY_LIBFUZZER} Threads::Threads)
add_executable(kvassay-simulator-emulator)
target_link_libraries(kvassay-simulator-emulator PRIVATE
  kvassay_simulator kvassay_model_emulator kvassay_kernels_emulated)
if(KVASSAY_HAS_CUDA)
  add_executable(kvassay-simulator-cuda)
  target_link_libraries(kvassay-simulator-cuda PRIVATE kvassay_simulator kvassay_model_cuda)
  set_target_properties(kvassay-simulator-cuda PROPERTIES LINKER_LANGUAGE CXX)
endif()
