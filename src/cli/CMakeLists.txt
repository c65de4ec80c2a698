airlock_component(cli EXCLUDE "/client_options\\.cc$"
  USES api agent control http image launcher node session snapshot store vmm)

add_executable(airlock main.cc client_options.cc)
target_compile_definitions(airlock PRIVATE AIRLOCK_VERSION="${PROJECT_VERSION}")
target_compile_options(airlock PRIVATE -Os)  # It only parses arguments, and CLI11 is slow to optimise.
target_link_libraries(airlock PRIVATE airlock_cli CLI11::CLI11)

# The guest agent is built in, so that airlock is one file. ccache leaves a file with .incbin alone.
set(guest_agent ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/airlock-guest)
set_source_files_properties(guest_agent.cc PROPERTIES
  COMPILE_OPTIONS "-Wa,-I${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" OBJECT_DEPENDS ${guest_agent})
add_dependencies(airlock_cli airlock-guest)
