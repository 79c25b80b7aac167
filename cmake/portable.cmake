# A wheel, and an installation that the fetched tools have built, must work on a machine that has
# none of the libraries that they were built with. So they hold copies, in lib/kvassay.

# kvassay_use_installed_libraries(TARGET...): for what is installed in bin/ or lib/.
function(kvassay_use_installed_libraries)
  if(SKBUILD OR KVASSAY_TOOLCHAIN_DIR)
    set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH $ORIGIN/../lib/kvassay)
  endif()
endfunction()

# The same, and also links libstdc++ into the targets, since the system's may be older than the
# compiler's. Its names are hidden, so that it never mixes with another copy in the process.
function(kvassay_make_portable)
  kvassay_use_installed_libraries(${ARGN})
  if(KVASSAY_TOOLCHAIN_DIR)
    set_property(TARGET ${ARGN} APPEND PROPERTY LINK_OPTIONS
                 -static-libstdc++ LINKER:--exclude-libs,libstdc++.a)
    # The emulator converts float16 with these, which a system's libgcc has only from GCC 12 on.
    set_property(TARGET ${ARGN} APPEND PROPERTY LINK_OPTIONS
                 LINKER:--undefined=__truncsfhf2,--undefined=__extendhfsf2 -lgcc)
  endif()
endfunction()

# Installs a shared library under the name by which programs ask for it.
function(kvassay_install_library path)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${path} OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
  if(headers MATCHES "SONAME +([^\n]+)")
    file(REAL_PATH ${path} file)
    install(FILES ${file} DESTINATION lib/kvassay RENAME ${CMAKE_MATCH_1})
  endif()
endfunction()

if(KVASSAY_TOOLCHAIN_DIR AND KVASSAY_TOOLS)
  set(libraries benchmark boost_context fmt z zstd)
  set(packages benchmark cli11 compiler-rt_linux-64 dlpack eigen fmt libboost libzlib llvmdev
               lz4-c-static nlohmann_json rapidjson zstd)
  # The property programs share C++ objects with their libraries, so those need one libstdc++.
  if(KVASSAY_TESTS)
    list(APPEND libraries gmock gtest gtest_main rapidcheck stdc++)
    list(APPEND packages gtest rapidcheck)
  endif()
  foreach(library IN LISTS libraries)
    file(GLOB paths ${KVASSAY_COMPILER_DIR}/lib/lib${library}.so*)
    list(GET paths 0 path)
    kvassay_install_library(${path})
  endforeach()
  foreach(package IN LISTS packages)
    install(DIRECTORY ${KVASSAY_COMPILER_DIR}/licences/${package}
            DESTINATION share/doc/kvassay/third-party)
  endforeach()
  install(DIRECTORY ${KVASSAY_COMPILER_DIR}/share/licenses/libstdc++
          DESTINATION share/doc/kvassay/third-party)
  if(CMAKE_CUDA_COMPILER STREQUAL "${KVASSAY_TOOLCHAIN_DIR}/cuda/bin/nvcc")
    install(DIRECTORY ${KVASSAY_TOOLCHAIN_DIR}/cuda/licences/cuda-cudart-static
            DESTINATION share/doc/kvassay/third-party)
  endif()
elseif(SKBUILD)
  foreach(library fmt::fmt benchmark::benchmark)
    get_target_property(path ${library} LOCATION)
    kvassay_install_library(${path})
  endforeach()
endif()
