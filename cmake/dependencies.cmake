# Finds what the command needs, and names all that is missing at once.
set(missing)
macro(kvassay_require what package found)
  if(NOT ${found})
    list(APPEND missing "${what}")
    list(APPEND missing_packages ${package})
  endif()
endmacro()

foreach(package benchmark Boost CLI11 Eigen3 fmt)
  find_package(${package} QUIET NO_MODULE)
endforeach()
# Asked for 3.4, Eigen 5 would answer that it is not compatible.
if(Eigen3_VERSION VERSION_LESS 3.4)
  set(Eigen3_FOUND FALSE)
endif()
find_package(Threads QUIET)
find_package(nlohmann_json 3.11 QUIET)
find_path(KVASSAY_RAPIDJSON_DIR rapidjson/reader.h)
find_library(KVASSAY_BOOST_CONTEXT NAMES libboost_context.a boost_context)
# nvcc compresses PTX with one of these two. They are linked statically, since the PTX machine is
# also loaded into users' processes, which may have other versions of them.
find_library(KVASSAY_LZ4 NAMES liblz4.a lz4)
find_library(KVASSAY_ZSTD NAMES libzstd.a zstd)
find_path(KVASSAY_COMPRESSION_DIR zstd.h)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-resource-dir ERROR_QUIET
                OUTPUT_VARIABLE resource_dir OUTPUT_STRIP_TRAILING_WHITESPACE)
find_library(KVASSAY_LIBFUZZER NO_DEFAULT_PATH
  NAMES clang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR} clang_rt.fuzzer_no_main
  PATHS ${resource_dir}/lib/linux ${resource_dir}/lib/${CMAKE_SYSTEM_PROCESSOR}-pc-linux-gnu
        ${resource_dir}/lib/${CMAKE_SYSTEM_PROCESSOR}-unknown-linux-gnu)

kvassay_require("libFuzzer and the sanitizers" "libclang-rt-19-dev llvm-19" KVASSAY_LIBFUZZER)
kvassay_require("Boost's headers" libboost-dev Boost_FOUND)
kvassay_require("Boost.Context" libboost-context-dev KVASSAY_BOOST_CONTEXT)
kvassay_require("CLI11" libcli11-dev CLI11_FOUND)
kvassay_require("DLPack" libdlpack-dev KVASSAY_DLPACK_DIR)
kvassay_require("Eigen 3.4 or later" libeigen3-dev Eigen3_FOUND)
kvassay_require("fmt" libfmt-dev fmt_FOUND)
kvassay_require("Google Benchmark" libbenchmark-dev benchmark_FOUND)
kvassay_require("LZ4" liblz4-dev KVASSAY_LZ4)
kvassay_require("nlohmann/json 3.11" nlohmann-json3-dev nlohmann_json_FOUND)
kvassay_require("RapidJSON 1.1" rapidjson-dev KVASSAY_RAPIDJSON_DIR)
kvassay_require("Zstandard" libzstd-dev KVASSAY_ZSTD)
if(KVASSAY_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  kvassay_require("the headers of Python 3.10 or later" python3-dev Python_FOUND)
endif()

if(missing)
  list(JOIN missing ", " missing)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "kvassay cannot be built without: ${missing}.\nOn Debian 12:\n"
                      "  apt-get install ${missing_packages}\n")
endif()
