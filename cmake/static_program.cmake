# airlock_static_program(NAME COMPONENTS component... PARTS folder/file... [PROTOCOL name]
#                        [PACKAGES package...] [LIBRARIES name...])
#
# Links main.cc into a program that needs no file beside itself. It takes from the COMPONENTS, of which the
# first is the current folder, only the objects that it needs, and none of what they link but the PACKAGES of
# pkg-config, the LIBRARIES, and protobuf for a PROTOCOL.
#
# A sanitizer cannot run in a static program. So in such a build the folder, the PARTS of the other components
# and the PROTOCOL are compiled again without one.
function(airlock_static_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PROTOCOL" "COMPONENTS;PARTS;PACKAGES;LIBRARIES")
  list(TRANSFORM arg_COMPONENTS PREPEND airlock_)
  add_executable(${name} main.cc ${PROJECT_SOURCE_DIR}/cmake/static_fmt.cc)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${name} SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src)
  target_link_options(${name} PRIVATE -static-pie -s)
  if(arg_PROTOCOL)
    add_dependencies(${name} wire_generated)
    list(PREPEND arg_PACKAGES protobuf-lite)
    set(protocol ${PROJECT_BINARY_DIR}/src/wire/${arg_PROTOCOL}.pb.cc)
    set_source_files_properties(${protocol} PROPERTIES GENERATED ON)
  endif()

  if(AIRLOCK_SANITIZE)
    list(GET arg_COMPONENTS 0 own)
    get_target_property(sources ${own} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cc$")
    list(TRANSFORM arg_PARTS REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1.cc")
    target_sources(${name} PRIVATE ${sources} ${arg_PARTS} ${protocol})
    target_compile_options(${name} PRIVATE -fno-sanitize=all)
    target_link_options(${name} PRIVATE -fno-sanitize=all)
  else()
    foreach(library IN LISTS arg_COMPONENTS)
      target_link_libraries(${name} PRIVATE $<TARGET_FILE:${library}>)
      add_dependencies(${name} ${library})
    endforeach()
  endif()

  if(arg_PACKAGES)
    pkg_check_modules(${name} REQUIRED QUIET ${arg_PACKAGES})
  endif()
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} ${${name}_STATIC_LIBRARIES})
endfunction()

# The static programs are built in, so that airlock is one file. In its depend mode ccache does not see
# an .incbin, and hashes only what the dependency file lists.
function(airlock_build_in library program source)
  set(built ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${program})
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${built}
    COMPILE_OPTIONS "-Wa,-I${CMAKE_RUNTIME_OUTPUT_DIRECTORY};-Xclang;-fdepfile-entry=${built}")
  add_dependencies(${library} ${program})
endfunction()
