airlock_component(api USES http session control)
