add_library(kvassay_c_header INTERFACE)
target_include_directories(kvassay_c_header INTERFACE include)
target_include_directories(kvassay_c_header SYSTEM INTERFACE ${KVASSAY_DLPACK_DIR})

if(KVASSAY_HAS_CUDA)
  add_library(kvassay_named_launch STATIC launchers.cpp named_launch.cpp)
  target_link_libraries(kvassay_named_launch PUBLIC kvassay_kernels)

  add_library(kvassay_c SHARED c_api.cpp)
  add_library(kvassay::c ALIAS kvassay_c)
  target_link_libraries(kvassay_c PUBLIC $<BUILD_INTERFACE:kvassay_c_header>
                        PRIVATE kvassay_named_launch)
  target_link_options(kvassay_c PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined)
  set_target_properties(kvassay_c PROPERTIES OUTPUT_NAME kvassay
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  kvassay_make_portable(kvassay_c)
endif()
