kvassay_glob(sources *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(kvassay_cli STATIC ${sources})
target_link_libraries(kvassay_cli PUBLIC kvassay_campaign)

add_executable(kvassay main.cpp)
target_link_libraries(kvassay PRIVATE kvassay_cli CLI11::CLI11)
target_compile_definitions(kvassay PRIVATE KVASSAY_VERSION="${PROJECT_VERSION}")
add_dependencies(kvassay kvassay_workers)
