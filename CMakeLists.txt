cmake_minimum_required(VERSION 3.25)
project(airlock VERSION 0.1.0 LANGUAGES CXX)

option(AIRLOCK_SANITIZE "Build with ASan and UBSan, and build the fuzzers" OFF)
option(BUILD_TESTING "Build the unit tests and the benchmarks" ON)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/precompile.cmake)
include(cmake/component.cmake)

enable_testing()
add_subdirectory(src)
if(BUILD_TESTING)
  add_subdirectory(tests/fuzz)
endif()
if(BUILD_TESTING AND NOT AIRLOCK_SANITIZE)
  add_subdirectory(bench)
endif()
