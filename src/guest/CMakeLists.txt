airlock_component(guest USES wire)
add_dependencies(airlock_guest wire_generated)
if(TARGET guest_test)
  target_link_libraries(guest_test airlock_agent)
endif()

# Static, since it runs before there is a root file system and on any image after that.
airlock_static_program(airlock-guest
  COMPONENTS guest wire model base
  PARTS base/fd base/files base/netlink base/result base/text model/run_defaults wire/frame wire/refusal
  PROTOCOL guest)
