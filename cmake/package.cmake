# What an installation has beyond a wheel, and the Debian package of it all.
set(doc share/doc/kvassay)
install(FILES README.md CHANGELOG.md LICENSE NOTICE DESTINATION ${doc})
install(DIRECTORY docs examples DESTINATION ${doc} PATTERN __pycache__ EXCLUDE)
# For the manual's links to cases.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/doc-links)
file(CREATE_LINK ../../kvassay/corpus ${PROJECT_BINARY_DIR}/doc-links/corpus SYMBOLIC)
install(DIRECTORY ${PROJECT_BINARY_DIR}/doc-links/ DESTINATION ${doc})
install(PROGRAMS deploy/slurm/submit deploy/slurm/shard.sbatch deploy/slurm/merge.sbatch
        DESTINATION share/kvassay/slurm)
# Where Debian looks for a package's licence.
file(READ NOTICE notice)
file(CONFIGURE OUTPUT copyright @ONLY CONTENT "@notice@
kvassay is under the Apache License 2.0: see LICENSE. The licences of the libraries that are compiled
into its programs are in third-party/.
")
install(FILES ${PROJECT_BINARY_DIR}/copyright DESTINATION ${doc})

string(REGEX MATCH "^[0-9]+" clang_major ${CMAKE_CXX_COMPILER_VERSION})
# cmake/portable.cmake installs the licences of fetched libraries.
if(NOT KVASSAY_TOOLCHAIN_DIR)
  foreach(package libboost-context-dev libclang-rt-${clang_major}-dev libcli11-dev libdlpack-dev
                  libeigen3-dev libgtest-dev liblz4-dev librapidcheck-dev libzstd-dev
                  nlohmann-json3-dev rapidjson-dev)
    install(FILES /usr/share/doc/${package}/copyright DESTINATION ${doc}/third-party
            RENAME ${package} OPTIONAL)
  endforeach()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_SOURCE_IGNORE_FILES /build/ /\\.git/)
set(CPACK_PACKAGE_CONTACT "The kvassay authors" CACHE STRING "The Maintainer of the .deb")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "differential tester for the GPU kernels of LLM servers")
set(CPACK_PACKAGE_DESCRIPTION
"kvassay generates calls at the edges of shape, dtype and capacity, runs each on
tuned CUDA kernels and on a plain CPU reference, and saves any difference as a
file that replays it. Without a GPU it runs the kernels on an emulator.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# llvm-symbolizer, with the programs' debug lines, gives the emulator's reports their source lines.
set(CPACK_STRIP_FILES OFF)
if(NOT KVASSAY_TOOLCHAIN_DIR)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS llvm-${clang_major})
endif()
# For `kvassay build`.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "clang-${clang_major}, libclang-rt-${clang_major}-dev")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/package_modes.cmake)
include(CPack)
