# Chooses between the system's compiler and libraries and the pinned ones that
# scripts/fetch_tools.py fetches. Included before project().
set(KVASSAY_TOOLCHAIN_DIR "" CACHE PATH "Where to fetch the pinned tools, or empty for the system's")
set(KVASSAY_FETCHING_PYTHON "${Python_EXECUTABLE}" CACHE FILEPATH "A Python that has py-rattler")

# The command needs clang, for libFuzzer and the emulator's hooks.
set(KVASSAY_NEEDS_CLANG
  "kvassay needs clang 19 or later. Name yours in the CXX environment variable, or on Debian 12:\n"
  "  apt-get install clang-19 libclang-rt-19-dev llvm-19 g++\n"
  "The scripts fetch a clang of their own, and so does pip unless CXX names one.\n")

# pip's own choice would be the compiler that Python was built with.
if(SKBUILD AND NOT KVASSAY_TOOLCHAIN_DIR AND NOT CMAKE_CXX_COMPILER)
  if("$ENV{CXX}" MATCHES "clang")
    find_program(KVASSAY_CLANG NAMES $ENV{CXX})
    if(NOT KVASSAY_CLANG)
      message(FATAL_ERROR "CXX is $ENV{CXX}, which was not found.\n" ${KVASSAY_NEEDS_CLANG})
    endif()
    set(CMAKE_CXX_COMPILER ${KVASSAY_CLANG})
  else()
    set_property(CACHE KVASSAY_TOOLCHAIN_DIR PROPERTY VALUE ${CMAKE_CURRENT_BINARY_DIR}/toolchain)
  endif()
endif()
if(NOT KVASSAY_TOOLCHAIN_DIR)
  return()
endif()

# kvassay_fetch(GROUP): fetches that group of tools into ${KVASSAY_TOOLCHAIN_DIR}/GROUP.
function(kvassay_fetch group)
  execute_process(COMMAND ${KVASSAY_FETCHING_PYTHON} -B
    ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../scripts/fetch_tools.py ${KVASSAY_TOOLCHAIN_DIR} ${group}
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "The ${group} tools could not be fetched.")
  endif()
endfunction()

kvassay_fetch(compiler)
set(KVASSAY_COMPILER_DIR ${KVASSAY_TOOLCHAIN_DIR}/compiler)
set(KVASSAY_SYSROOT ${KVASSAY_COMPILER_DIR}/x86_64-conda-linux-gnu/sysroot)
set(gnu ${KVASSAY_COMPILER_DIR}/bin/x86_64-conda-linux-gnu)
set(CMAKE_CXX_COMPILER ${KVASSAY_COMPILER_DIR}/bin/clang++-19 CACHE FILEPATH "" FORCE)
set(CMAKE_CUDA_HOST_COMPILER ${gnu}-g++)
set(CMAKE_AR ${gnu}-ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${gnu}-ranlib CACHE FILEPATH "")
set(CMAKE_OBJDUMP ${gnu}-objdump CACHE FILEPATH "")
list(PREPEND CMAKE_PREFIX_PATH ${KVASSAY_COMPILER_DIR})
# Libraries such as librt must be those of the compiler's own glibc, and not the system's.
list(PREPEND CMAKE_LIBRARY_PATH ${KVASSAY_SYSROOT}/usr/lib64)
# These are meant for the user's own compiler. An active conda environment often sets them.
foreach(variable CXXFLAGS LDFLAGS CUDAHOSTCXX)
  unset(ENV{${variable}})
endforeach()
# An RPATH, unlike a RUNPATH, is searched before LD_LIBRARY_PATH, which may hold an older libstdc++.
add_link_options(LINKER:--disable-new-dtags)

# Debian and Ubuntu keep Python's headers in a package that few have.
if(SKBUILD AND NOT EXISTS "${Python_INCLUDE_DIR}/Python.h")
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print('python%d.%d' % sys.version_info[:2])"
                  OUTPUT_VARIABLE python OUTPUT_STRIP_TRAILING_WHITESPACE)
  kvassay_fetch(${python})
  set(Python_INCLUDE_DIR ${KVASSAY_TOOLCHAIN_DIR}/${python}/include/${python} CACHE PATH "" FORCE)
endif()
