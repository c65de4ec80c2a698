airlock_component(api USES http session control LINKS ZLIB::ZLIB)
target_compile_definitions(airlock_api PRIVATE AIRLOCK_VERSION="${PROJECT_VERSION}")
