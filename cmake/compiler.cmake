# Included before project(). The command needs clang, for libFuzzer and the emulator's hooks.
set(KVASSAY_NEEDS_CLANG
  "kvassay needs clang 19 or later. Name yours in the CXX environment variable, or on Debian 12:\n"
  "  apt-get install clang-19 libclang-rt-19-dev llvm-19 g++\n")
if(SKBUILD AND NOT CMAKE_CXX_COMPILER)
  # pip's own choice is the compiler that Python was built with.
  if("$ENV{CXX}" MATCHES "clang")
    find_program(KVASSAY_CLANG NAMES $ENV{CXX})
  else()
    find_program(KVASSAY_CLANG NAMES clang++-19 clang++-20 clang++-21 clang++)
  endif()
  if(NOT KVASSAY_CLANG)
    message(FATAL_ERROR ${KVASSAY_NEEDS_CLANG})
  endif()
  set(CMAKE_CXX_COMPILER ${KVASSAY_CLANG})
endif()
