# Compiles through ccache if there is one, unless the user has chosen another launcher or an empty one.
find_program(KVASSAY_CCACHE ccache)
foreach(launcher CMAKE_CXX_COMPILER_LAUNCHER CMAKE_CUDA_COMPILER_LAUNCHER)
  if(KVASSAY_CCACHE AND (NOT DEFINED ${launcher} OR ${launcher} MATCHES "(^|/)ccache$"))
    # Without this setting, ccache keeps no object that uses precompiled headers.
    set(${launcher} env CCACHE_SLOPPINESS=pch_defines,time_macros ${KVASSAY_CCACHE})
  endif()
endforeach()
