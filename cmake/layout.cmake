# The command finds its files relative to itself, so a build folder links to what an installation
# holds a copy of.
function(kvassay_link source destination)
  cmake_path(GET destination PARENT_PATH folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${source} ${PROJECT_BINARY_DIR}/${destination} SYMBOLIC)
endfunction()

function(kvassay_ship source destination)
  cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
  kvassay_link(${source} ${destination})
  if(IS_DIRECTORY ${source})
    install(DIRECTORY ${source}/ DESTINATION ${destination} PATTERN __pycache__ EXCLUDE)
  else()
    cmake_path(GET destination PARENT_PATH folder)
    install(FILES ${source} DESTINATION ${folder})
  endif()
endfunction()

kvassay_ship(corpus share/kvassay/corpus)
# `kvassay exec` puts this folder on the path of a Python that need not have kvassay.
kvassay_ship(python/kvassay/_ptx share/kvassay/exec/_kvassay_ptx)
kvassay_ship(python/exec/sitecustomize.py share/kvassay/exec/sitecustomize.py)
kvassay_ship(bindings/include/kvassay/c_api.h include/kvassay/c_api.h)
# Outside a wheel, include/ may be the system's, and have a DLPack of its own.
kvassay_ship(${KVASSAY_DLPACK_DIR}/dlpack/dlpack.h share/kvassay/include/dlpack/dlpack.h)
if(SKBUILD)
  kvassay_ship(${KVASSAY_DLPACK_DIR}/dlpack/dlpack.h include/dlpack/dlpack.h)
endif()
# For `kvassay build`. An installation looks for clang on the PATH.
kvassay_link(${CMAKE_CXX_COMPILER} libexec/kvassay/clang++)

set(why_no_cuda ${PROJECT_BINARY_DIR}/share/kvassay/why-no-cuda.txt)
if(KVASSAY_HAS_CUDA)
  file(REMOVE ${why_no_cuda})
else()
  file(WRITE ${why_no_cuda} "${KVASSAY_WHY_NO_CUDA}")
  install(FILES ${why_no_cuda} DESTINATION share/kvassay)
  # An earlier configuration may have left these, and nothing keeps them up to date now.
  file(GLOB stale ${PROJECT_BINARY_DIR}/bin/*-cuda ${PROJECT_BINARY_DIR}/bin/*-ptx-built-in
       ${PROJECT_BINARY_DIR}/lib/libkvassay.so ${PROJECT_BINARY_DIR}/site-packages/kvassay/_guard.*)
  if(stale)
    file(REMOVE ${stale})
  endif()
endif()

set(programs kvassay_command kvassay-worker-bench kvassay-worker-reference kvassay-worker-emulator
             kvassay-worker-ptx kvassay-ptx-preload kvassay-simulator-emulator)
if(KVASSAY_HAS_CUDA)
  list(APPEND programs kvassay-worker-cuda kvassay-worker-ptx-built-in kvassay-simulator-cuda)
endif()
install(TARGETS ${programs} RUNTIME DESTINATION bin LIBRARY DESTINATION bin)
kvassay_make_portable(${programs})

# The command, with every program that it starts.
add_custom_target(kvassay)
add_dependencies(kvassay ${programs})
add_dependencies(kvassay_installed kvassay)
