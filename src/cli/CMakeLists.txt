airlock_component(cli EXCLUDE "/[a-z]+_options\\.cc$"
  USES api agent cluster control dockerfile http image launcher link node session snapshot store vmm
  LINKS PkgConfig::toml)

file(GLOB options CONFIGURE_DEPENDS options/*_options.cc)
set_source_files_properties(host/serve_node.cc PROPERTIES COMPILE_DEFINITIONS AIRLOCK_VERSION="${PROJECT_VERSION}")
add_executable(airlock main.cc ${options})
target_compile_definitions(airlock PRIVATE AIRLOCK_VERSION="${PROJECT_VERSION}")
target_compile_options(airlock PRIVATE -Os)  # It only parses arguments, and CLI11 is slow to optimise.
target_link_libraries(airlock PRIVATE airlock_cli CLI11::CLI11)

airlock_build_in(airlock_cli airlock-guest host/guest_agent.cc)
airlock_build_in(airlock_cli airlock-gateway host/gateway_program.cc)
airlock_build_in(airlock_cli airlock-builder host/builder_program.cc)

# So is the containment suite, with the commit that it reports.
set(suite ${CMAKE_CURRENT_BINARY_DIR}/selftest_suite.inc)
add_custom_target(embed_suite BYPRODUCTS ${suite} COMMENT "Looking at the commit and the containment suite" VERBATIM
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${suite} -P ${PROJECT_SOURCE_DIR}/cmake/embed_suite.cmake)
set_source_files_properties(host/selftest_suite.cc PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/src OBJECT_DEPENDS ${suite})
add_dependencies(airlock_cli embed_suite)

# And the code interpreter's recipe.
airlock_embed_folder(${PROJECT_SOURCE_DIR}/images/code-interpreter interpreter_recipe.inc "__pycache__|^pin$")
set_source_files_properties(host/built_in_templates.cc PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/src)

add_custom_command(TARGET airlock POST_BUILD BYPRODUCTS ${PROJECT_BINARY_DIR}/airlock.1 VERBATIM
  COMMAND airlock __manual > ${PROJECT_BINARY_DIR}/airlock.1)
