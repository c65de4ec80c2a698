airlock_component(guest USES wire EXCLUDE "/static_fmt\\.cc$")
add_dependencies(airlock_guest wire_generated)
if(TARGET guest_test)
  target_link_libraries(guest_test airlock_agent)
endif()

# One static program, since it runs before there is a root file system and on any image after that. It takes
# from our libraries only the objects that it needs, and none of what they link.
add_executable(airlock-guest main.cc static_fmt.cc)
target_include_directories(airlock-guest PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(airlock-guest SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src)
target_link_options(airlock-guest PRIVATE -static-pie -s)
add_dependencies(airlock-guest wire_generated)

if(AIRLOCK_SANITIZE)
  # A sanitizer cannot run in a static program, so the sources are compiled again without one.
  get_target_property(sources airlock_guest SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  set(protocol ${PROJECT_BINARY_DIR}/src/wire/guest.pb.cc)
  set_source_files_properties(${protocol} PROPERTIES GENERATED ON)
  target_sources(airlock-guest PRIVATE ${sources} ${protocol} ../wire/frame.cc ../wire/refusal.cc
    ../base/fd.cc ../base/files.cc ../base/netlink.cc ../base/result.cc ../base/text.cc)
  target_compile_options(airlock-guest PRIVATE -O1 -fno-sanitize=all)
  target_link_options(airlock-guest PRIVATE -fno-sanitize=all)
else()
  foreach(library airlock_guest airlock_wire airlock_base)
    target_link_libraries(airlock-guest PRIVATE $<TARGET_FILE:${library}>)
    add_dependencies(airlock-guest ${library})
  endforeach()
endif()

find_library(STATIC_PROTOBUF libprotobuf-lite.a REQUIRED)
target_link_libraries(airlock-guest PRIVATE ${STATIC_PROTOBUF})
