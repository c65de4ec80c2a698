airlock_component(session USES control agent)
