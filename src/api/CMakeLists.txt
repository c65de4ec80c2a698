airlock_component(api USES http session control)
target_compile_definitions(airlock_api PRIVATE AIRLOCK_VERSION="${PROJECT_VERSION}")
