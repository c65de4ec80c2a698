# airlock_component(NAME [USES component...] [LINKS library...] [EXCLUDE regex])
#
# Makes the current folder the library airlock_NAME, and its *_test.cc files the program NAME_test.
# Its files may include base, model and the components in USES; any other include fails the build.
function(airlock_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCLUDE" "USES;LINKS")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS *.cc *.h)
  set(sources ${files})
  set(tests ${files})
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cc$")
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCLUDE})
  endif()

  list(JOIN arg_USES "|" uses)
  add_custom_command(
    OUTPUT layers.checked
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR} -DUSES=${uses}
            -P ${PROJECT_SOURCE_DIR}/cmake/check_layers.cmake
    COMMAND ${CMAKE_COMMAND} -E touch layers.checked
    DEPENDS ${files} ${CMAKE_CURRENT_LIST_FILE}
    COMMENT "Checking what ${name} includes"
    VERBATIM)

  set(below ${arg_USES})
  if(NOT name STREQUAL "base")
    list(APPEND below base model)
    list(REMOVE_ITEM below ${name})
  endif()
  list(TRANSFORM below PREPEND airlock_)
  add_library(airlock_${name} STATIC ${sources} layers.checked)
  set_target_properties(airlock_${name} PROPERTIES LINKER_LANGUAGE CXX OPTIMIZE_DEPENDENCIES ON)
  target_include_directories(airlock_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(airlock_${name} PUBLIC ${below} ${arg_LINKS})
  airlock_use_precompiled(airlock_${name} source)

  if(BUILD_TESTING AND tests)
    add_executable(${name}_test ${tests})
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
    target_compile_options(${name}_test PRIVATE ${AIRLOCK_TEST_OPTIONS})
    airlock_use_precompiled(${name}_test test)
    target_link_libraries(${name}_test airlock_${name} GTest::gmock GTest::gtest_main ${RAPIDCHECK})
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
    set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT RC_PARAMS=seed=1)
  endif()
endfunction()
