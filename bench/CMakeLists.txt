file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(airlock-bench ${sources})
target_include_directories(airlock-bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(airlock-bench airlock_cli)
