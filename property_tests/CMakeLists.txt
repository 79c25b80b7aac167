find_package(rapidcheck REQUIRED)
include(GoogleTest)

# `kvassay nightly` runs these programs too, so they lie beside the workers and are installed.
add_custom_target(kvassay_properties)
add_dependencies(kvassay_installed kvassay_properties)
function(kvassay_add_properties backend)
  kvassay_test(. NAME properties BACKEND ${backend} rapidcheck ${ARGN})
  set(program kvassay-test-properties-${backend})
  set_target_properties(${program} PROPERTIES OUTPUT_NAME kvassay-properties-${backend} LINKER_LANGUAGE CXX)
  add_dependencies(kvassay_properties ${program})
  kvassay_use_installed_libraries(${program})
  install(TARGETS ${program} RUNTIME DESTINATION bin)
endfunction()

# The same properties for the emulator and for a GPU.
kvassay_add_properties(emulator kvassay_backend_emulator kvassay_model_emulator kvassay_kernels_emulated)
if(KVASSAY_HAS_CUDA)
  kvassay_add_properties(cuda kvassay_backend_cuda kvassay_model_cuda)
endif()
