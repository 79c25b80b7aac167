execute_process(COMMAND ${KVASSAY_COMPILER_DIR}/bin/llvm-config --link-static --libnames symbolize
                OUTPUT_VARIABLE libraries COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(libraries UNIX_COMMAND "${libraries} libz.so.1 libzstd.so.1")
list(TRANSFORM libraries PREPEND ${KVASSAY_COMPILER_DIR}/lib/)

add_executable(kvassay_symbolizer main.cpp)
target_include_directories(kvassay_symbolizer SYSTEM PRIVATE ${KVASSAY_COMPILER_DIR}/include)
target_link_libraries(kvassay_symbolizer PRIVATE
  kvassay_options ${libraries} Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(kvassay_symbolizer PRIVATE -s LINKER:--gc-sections)
kvassay_make_portable(kvassay_symbolizer)
# The sanitizers tell by a program's name which protocol it speaks.
set_target_properties(kvassay_symbolizer PROPERTIES OUTPUT_NAME llvm-symbolizer
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/kvassay
  INSTALL_RPATH $ORIGIN/../../lib/kvassay)
install(TARGETS kvassay_symbolizer RUNTIME DESTINATION libexec/kvassay)
add_dependencies(kvassay-worker-emulator kvassay_symbolizer)
add_dependencies(kvassay-simulator-emulator kvassay_symbolizer)
