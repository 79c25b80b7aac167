# The target `tidy`. Each file is checked again only when its object file or the settings change.
# clang-tidy 22 passes over system headers, which halves its time. The sanitizers' are the compiler's.
# Kernels and the guard are checked as the emulator compiles them.
if(KVASSAY_TOOLCHAIN_DIR)
  # scripts/test fetches it. It does not know the compiler's sysroot, which a file beside that names.
  set(KVASSAY_CLANG_TIDY ${KVASSAY_TOOLCHAIN_DIR}/linters/bin/clang-tidy
      --extra-arg=--sysroot=${KVASSAY_SYSROOT})
else()
  set(KVASSAY_CLANG_TIDY clang-tidy-22)
endif()

function(kvassay_add_tidy_target)
  set(commands_dir ${PROJECT_BINARY_DIR}/tidy-commands)
  add_custom_target(kvassay_tidy_commands
    COMMAND ${CMAKE_COMMAND} -DFROM=${CMAKE_BINARY_DIR}/compile_commands.json
            -DTO=${commands_dir}/compile_commands.json -P ${CMAKE_CURRENT_LIST_DIR}/tidy_commands.cmake
    VERBATIM)
  set(checked)
  set(stamps)
  get_property(folders DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTY SUBDIRECTORIES)
  foreach(folder IN LISTS folders)
    get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
    get_property(binary_dir DIRECTORY ${folder} PROPERTY BINARY_DIR)
    foreach(target IN LISTS targets)
      get_property(sources TARGET ${target} PROPERTY SOURCES)
      get_property(is_exempt TARGET ${target} PROPERTY KVASSAY_NO_TIDY)
      list(FILTER sources INCLUDE REGEX "\\.cpp$")
      foreach(source IN LISTS sources)
        cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
        string(FIND ${source} ${PROJECT_SOURCE_DIR}/guard/ place_of_guard)
        if(is_exempt OR place_of_guard EQUAL 0 OR source IN_LIST checked)
          continue()
        endif()
        list(APPEND checked ${source})
        cmake_path(IS_PREFIX binary_dir ${source} is_generated)
        get_property(unit SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP)
        if(unit)
          set(name Unity/unity_${unit}_cxx.cxx)
          set(source ${binary_dir}/CMakeFiles/${target}.dir/${name})
        elseif(is_generated)
          cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${binary_dir} OUTPUT_VARIABLE name)
        else()
          cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${folder} OUTPUT_VARIABLE name)
        endif()
        string(REPLACE ../ __/ name ${name})  # As CMake names the object of another folder's file.
        set(object ${binary_dir}/CMakeFiles/${target}.dir/${name}.o)
        if(${object}.tidy IN_LIST stamps)
          continue()
        endif()
        add_custom_command(OUTPUT ${object}.tidy
          COMMAND ${KVASSAY_CLANG_TIDY} --quiet --extra-arg=-fno-caret-diagnostics
                  --extra-arg=-idirafter${resource_dir}/include -p ${commands_dir} ${source}
          COMMAND ${CMAKE_COMMAND} -E touch ${object}.tidy
          DEPENDS ${object} ${PROJECT_SOURCE_DIR}/.clang-tidy
          COMMENT "Checking ${name}" VERBATIM)
        list(APPEND stamps ${object}.tidy)
      endforeach()
    endforeach()
  endforeach()
  add_custom_target(tidy DEPENDS ${stamps})
  add_dependencies(tidy kvassay_tidy_commands)
endfunction()

kvassay_add_tidy_target()
