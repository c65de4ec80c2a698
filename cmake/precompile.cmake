# Precompiled system headers, which take a third off the build.
#
# target_precompile_headers would write the checkout's path into them, and clones could then share nothing in
# ccache. These hold no file of ours. scripts/tidy.py makes its own from the commands here.

# Stands in for the main file: the compiler includes it anyway, and ccache refuses /dev/null.
find_file(EMPTY_HEADER stdc-predef.h REQUIRED)

# Makes NAME.pch for files that are compiled with the project's options and then OPTIONS.
function(airlock_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "OPTIONS;HEADERS")
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${type}}")
  get_directory_property(options COMPILE_OPTIONS)
  get_directory_property(definitions COMPILE_DEFINITIONS)
  list(TRANSFORM definitions PREPEND -D)
  list(TRANSFORM arg_HEADERS PREPEND --include=)
  add_custom_command(
    OUTPUT ${name}.pch
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++${CMAKE_CXX_STANDARD} ${definitions} ${flags} ${options} ${arg_OPTIONS}
            ${arg_HEADERS} -fpch-instantiate-templates -Xclang -fno-pch-timestamp
            -MD -MF ${name}.pch.d -x c++-header ${EMPTY_HEADER} -o ${name}.pch
    DEPFILE ${name}.pch.d
    COMMENT "Precompiling the headers of ${name} files"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(${name}_pch DEPENDS ${name}.pch)
endfunction()

function(airlock_use_precompiled target name)
  target_compile_options(${target} PRIVATE "SHELL:-include-pch \"${PROJECT_BINARY_DIR}/${name}.pch\"")
  add_dependencies(${target} ${name}_pch)
endfunction()

set(common_headers
  algorithm chrono expected filesystem functional list map memory optional ranges set span string variant vector
  boost/asio/awaitable.hpp fmt/core.h)
airlock_precompile(source HEADERS ${common_headers})

set(AIRLOCK_TEST_OPTIONS -O0 -U_FORTIFY_SOURCE)  # Tests compile in half the time.
if(BUILD_TESTING)
  airlock_precompile(test
    OPTIONS ${AIRLOCK_TEST_OPTIONS} $<TARGET_PROPERTY:GTest::gtest,INTERFACE_COMPILE_OPTIONS>
    HEADERS ${common_headers} gmock/gmock.h rapidcheck.h)
endif()
