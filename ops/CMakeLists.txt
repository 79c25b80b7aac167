kvassay_glob(sources *.cpp */*.cpp)
add_library(kvassay_ops STATIC ${sources})
target_link_libraries(kvassay_ops PUBLIC kvassay_harness)
