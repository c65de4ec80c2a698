# COMPONENT_WHAT_fuzz.cc is a libFuzzer target, linked with airlock_COMPONENT. ctest runs each a fixed number of
# times from a fixed seed, starting with the files in corpus/COMPONENT_WHAT if there are any.

file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cc)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM fuzzer)
  string(REGEX REPLACE "_fuzz$" "" subject ${fuzzer})
  string(REGEX REPLACE "_.*" "" component ${fuzzer})

  if(NOT AIRLOCK_SANITIZE)
    # Never built: this puts the file in the compilation database, where clang-tidy finds it.
    add_library(${fuzzer} OBJECT EXCLUDE_FROM_ALL ${source})
    target_link_libraries(${fuzzer} airlock_${component})
    continue()
  endif()

  add_executable(${fuzzer} ${source})
  set_target_properties(${fuzzer} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  target_link_libraries(${fuzzer} airlock_${component})
  airlock_use_precompiled(${fuzzer} source)
  target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)

  # Seeds are named one by one: given a directory, libFuzzer would add to it, and the next run would differ.
  file(GLOB seeds CONFIGURE_DEPENDS corpus/${subject}/*)
  set(options -seed=1 -runs=20000 -timeout=20)
  if(seeds)
    list(JOIN seeds "," seeds)
    list(APPEND options -seed_inputs=${seeds})
  endif()
  add_test(NAME ${fuzzer} COMMAND ${fuzzer} ${options})
  set_tests_properties(${fuzzer} PROPERTIES TIMEOUT 300 LABELS fuzz)
endforeach()
