# The command finds its files relative to itself, so a build folder links to what an installation
# holds a copy of.
function(kvassay_ship source destination)
  cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
  cmake_path(GET destination PARENT_PATH folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${source} ${PROJECT_BINARY_DIR}/${destination} SYMBOLIC)
  if(IS_DIRECTORY ${source})
    install(DIRECTORY ${source}/ DESTINATION ${destination})
  else()
    install(FILES ${source} DESTINATION ${folder})
  endif()
endfunction()

kvassay_ship(corpus share/kvassay/corpus)
kvassay_ship(emulator/include share/kvassay/emulator/include)
kvassay_ship(emulator/source/shared_memory.ld share/kvassay/emulator/shared_memory.ld)
kvassay_ship(bindings/include/kvassay/c_api.h include/kvassay/c_api.h)

set(programs kvassay kvassay-worker-bench kvassay-worker-reference kvassay-worker-emulator
             kvassay-simulator-emulator)
if(KVASSAY_HAS_CUDA)
  list(APPEND programs kvassay-worker-cuda kvassay-simulator-cuda)
endif()
install(TARGETS ${programs} RUNTIME DESTINATION bin)
add_dependencies(kvassay_installed ${programs})

# A wheel must work where the system has none of these.
if(SKBUILD)
  kvassay_ship(${KVASSAY_DLPACK_DIR}/dlpack/dlpack.h include/dlpack/dlpack.h)
  foreach(library fmt::fmt benchmark::benchmark)
    get_target_property(type ${library} TYPE)
    if(type STREQUAL SHARED_LIBRARY)
      install(FILES $<TARGET_FILE:${library}> DESTINATION lib
              RENAME $<TARGET_SONAME_FILE_NAME:${library}>)
    endif()
  endforeach()
  set_target_properties(${programs} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
endif()
