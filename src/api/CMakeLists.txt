airlock_component(api USES http session control LINKS ZLIB::ZLIB)
target_compile_definitions(airlock_api PRIVATE AIRLOCK_VERSION="${PROJECT_VERSION}")

include(${PROJECT_SOURCE_DIR}/cmake/console.cmake)
airlock_build_in_console(console/files.cc)
