kvassay_glob(sources *.cpp)
add_library(kvassay_reference STATIC ${sources})
target_link_libraries(kvassay_reference PUBLIC kvassay_core PRIVATE Eigen3::Eigen)
# Eigen's index checks guard the oracle against itself.
target_compile_options(kvassay_reference PRIVATE -UNDEBUG)
