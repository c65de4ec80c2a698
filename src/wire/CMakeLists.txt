foreach(protocol guest gateway link)
  set(outputs ${CMAKE_CURRENT_BINARY_DIR}/${protocol}.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/${protocol}.pb.h)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/src --cpp_out ${PROJECT_BINARY_DIR}/src
            ${CMAKE_CURRENT_SOURCE_DIR}/${protocol}.proto
    DEPENDS ${protocol}.proto
    COMMENT "Generating the ${protocol} protocol"
    VERBATIM)
  list(APPEND generated ${outputs})
endforeach()

# Whatever includes "wire/guest.pb.h" depends on this target, and so need not wait for the library.
add_custom_target(wire_generated DEPENDS ${generated})

airlock_component(wire LINKS protobuf::libprotobuf-lite)
target_sources(airlock_wire PRIVATE ${generated})
target_include_directories(airlock_wire SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/src)
add_dependencies(airlock_wire wire_generated)
