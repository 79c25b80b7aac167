execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
set(options NB_SUPPRESS_WARNINGS NOMINSIZE)
set(nanobind nanobind-static)
# For the wheel of scripts/package, whose modules for Python 3.12 serve all later versions too.
if(SKBUILD_SABI_COMPONENT)
  list(APPEND options STABLE_ABI)
  set(nanobind nanobind-static-abi3)
endif()

# Apart, because libFuzzer needs static thread-local storage, of which a process has too little to
# spare for a module that holds the CUDA runtime too.
nanobind_add_module(_native ${options}
  native/module.cpp native/calls.cpp native/cases.cpp native/offloader.cpp)
nanobind_add_module(_worker_loop ${options}
  native/worker.cpp native/description.cpp)
set_target_properties(${nanobind} PROPERTIES KVASSAY_NO_TIDY ON COMPILE_FLAGS -w)
add_library(kvassay_python_values STATIC
  native/errors.cpp native/host_calls.cpp native/live_call.cpp native/values.cpp)
target_link_libraries(kvassay_python_values PUBLIC kvassay_harness kvassay_c_header ${nanobind})
# The process may hold other copies of the CUDA runtime, and of libFuzzer.
target_link_options(kvassay_python_values INTERFACE LINKER:--exclude-libs,ALL)
target_link_libraries(kvassay_python_values INTERFACE kvassay_own_format)

target_link_libraries(_worker_loop PRIVATE 
  kvassay_python_values kvassay_jobs kvassay_backend_ptx kvassay_ptx_host)
target_link_libraries(_native PRIVATE kvassay_python_values kvassay_ops)
target_compile_definitions(_native PRIVATE KVASSAY_VERSION="${PROJECT_VERSION}")
nanobind_add_module(_bench_loop ${options} native/bench.cpp)
target_link_libraries(_bench_loop PRIVATE kvassay_python_values kvassay_bench_run)
set(modules _native _worker_loop _bench_loop)
if(KVASSAY_HAS_CUDA)
  target_link_libraries(_bench_loop PRIVATE kvassay_bench_gpu)
  # A domain of its own, so that its setting for leak warnings is no other module's.
  nanobind_add_module(_guard NB_DOMAIN kvassay_guard ${options} native/guard.cpp)
  target_link_libraries(_guard PRIVATE kvassay_python_values kvassay_kernels)
  list(APPEND modules _guard)
  target_link_libraries(_native PRIVATE kvassay_named_launch)
  target_compile_definitions(_native PRIVATE KVASSAY_HAS_CUDA)
endif()
add_custom_target(kvassay_python DEPENDS ${modules})

set(package ${PROJECT_BINARY_DIR}/site-packages/kvassay)
kvassay_make_portable(${modules})
foreach(module IN LISTS modules)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  if(module STREQUAL _worker_loop)
    set(exports ${PROJECT_SOURCE_DIR}/emulator/ptx/host/exports.map)
  endif()
  target_link_options(${module} PRIVATE LINKER:--version-script=${exports})
endforeach()
set_target_properties(${modules} PROPERTIES
  INSTALL_RPATH $ORIGIN/lib/kvassay LIBRARY_OUTPUT_DIRECTORY ${package})
if(SKBUILD)
  install(TARGETS ${modules} LIBRARY DESTINATION .)
  return()
endif()

# The guard's module on the emulator, so that tests need no GPU. They preload ASan's runtime.
if(KVASSAY_TESTS)
  nanobind_add_module(kvassay_guard_module NB_DOMAIN kvassay_guard ${options}
    NOSTRIP native/guard.cpp)
  target_link_libraries(kvassay_guard_module PRIVATE
    kvassay_python_values kvassay_guard_emulated kvassay_kernels_emulated)
  target_link_options(kvassay_guard_module PRIVATE
    -shared-libasan LINKER:-Bsymbolic)
  set_target_properties(kvassay_guard_module PROPERTIES
    OUTPUT_NAME _guard LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulated)
endif()

# The package as a wheel has it, in links.
kvassay_glob(entries kvassay/*)
file(MAKE_DIRECTORY ${package})
foreach(entry ${entries} ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/include
              ${PROJECT_BINARY_DIR}/lib ${PROJECT_BINARY_DIR}/share)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()
