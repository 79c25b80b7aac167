# kvassay::kernels as other projects see it, and the package that find_package(kvassay) reads.
file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     core/*.h core/ops/*.h guard/guard.h optimized/*.h optimized/kv/kv_offloader.h
     optimized/topk/topk_capturer.h
     optimized/include/kvassay/*.h)
set(public_dir ${PROJECT_BINARY_DIR}/public_headers)
list(TRANSFORM headers REPLACE "^(optimized/include/kvassay/)?(.+)" ${public_dir}/kvassay/\\2
     OUTPUT_VARIABLE public_headers)
add_custom_command(OUTPUT ${public_headers}
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${headers}" -DFROM=${PROJECT_SOURCE_DIR} -DTO=${public_dir}
          -P ${CMAKE_CURRENT_LIST_DIR}/public_headers.cmake
  DEPENDS ${headers} ${CMAKE_CURRENT_LIST_DIR}/public_headers.cmake
  COMMENT "Copying the public headers" VERBATIM)
add_custom_target(kvassay_public_headers ALL DEPENDS ${public_headers})

add_library(kvassay_library INTERFACE)
add_library(kvassay::kernels ALIAS kvassay_library)
add_dependencies(kvassay_library kvassay_public_headers)
target_include_directories(kvassay_library SYSTEM INTERFACE $<BUILD_INTERFACE:${public_dir}>)
target_link_libraries(kvassay_library INTERFACE $<LINK_ONLY:kvassay_kernels> CUDA::cudart_static)
target_compile_features(kvassay_library INTERFACE cxx_std_20)
# CMake 3.25 does not know that nvcc has C++20.
target_compile_options(kvassay_library INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)

# A wheel has the C library alone.
if(SKBUILD)
  install(TARGETS kvassay_c LIBRARY DESTINATION lib)
endif()
if(SKBUILD OR NOT KVASSAY_INSTALL)
  return()
endif()

set(exported kvassay_library kvassay_kernels kvassay_core)
set_target_properties(kvassay_library PROPERTIES EXPORT_NAME kernels)
set_target_properties(kvassay_kernels PROPERTIES EXPORT_NAME internal_kernels)
set_target_properties(kvassay_core PROPERTIES EXPORT_NAME internal_core)
install(TARGETS ${exported} EXPORT kvassay-kernels ARCHIVE DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY ${public_dir}/ DESTINATION include)
install(EXPORT kvassay-kernels NAMESPACE kvassay:: DESTINATION lib/cmake/kvassay)
add_dependencies(kvassay_installed kvassay_kernels kvassay_public_headers)

# Apart, since it is of use without the CUDA Toolkit.
if(TARGET kvassay_c)
  set_target_properties(kvassay_c PROPERTIES EXPORT_NAME c)
  install(TARGETS kvassay_c EXPORT kvassay-c LIBRARY DESTINATION lib INCLUDES DESTINATION include)
  install(EXPORT kvassay-c NAMESPACE kvassay:: DESTINATION lib/cmake/kvassay)
  add_dependencies(kvassay_installed kvassay_c)
  if(NOT KVASSAY_TOOLS)
    install(FILES bindings/include/kvassay/c_api.h DESTINATION include/kvassay)
  endif()
endif()

include(CMakePackageConfigHelpers)
configure_file(cmake/kvassay-config.cmake.in package/kvassay-config.cmake @ONLY)
write_basic_package_version_file(package/kvassay-config-version.cmake COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION lib/cmake/kvassay)
