# Writes the commit of ROOT, and the files of its tests/containment, to OUTPUT as C++. It runs in every build,
# and leaves OUTPUT alone if nothing has changed.
cmake_minimum_required(VERSION 3.25)

set(commit unknown)
# Git would look further up, and a copy of the sources may lie in some other repository.
if(EXISTS ${ROOT}/.git)
  set(git git --no-optional-locks -C ${ROOT})
  execute_process(COMMAND ${git} rev-parse HEAD
    RESULT_VARIABLE status OUTPUT_VARIABLE hash OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(status STREQUAL "0")
    execute_process(COMMAND ${git} status --porcelain -- CMakeLists.txt cmake images src tests/containment
      OUTPUT_VARIABLE changes ERROR_QUIET)
    set(commit ${hash})
    if(NOT changes STREQUAL "")
      string(APPEND commit -dirty)
    endif()
  endif()
endif()

set(suite ${ROOT}/tests/containment)
file(GLOB_RECURSE names RELATIVE ${suite} ${suite}/*.py)
set(code "constexpr std::string_view kCommit = \"${commit}\";\nconstexpr std::array kSuite{\n")
foreach(name IN LISTS names)
  file(READ ${suite}/${name} content)
  string(APPEND code "SuiteFile{.name = \"${name}\", .content = R\"suite(${content})suite\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "@code@};\n" @ONLY)
