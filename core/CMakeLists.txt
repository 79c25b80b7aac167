kvassay_glob(sources *.cpp ops/*.cpp)
add_library(kvassay_core STATIC ${sources})
target_link_libraries(kvassay_core PUBLIC $<BUILD_INTERFACE:kvassay_options>)
