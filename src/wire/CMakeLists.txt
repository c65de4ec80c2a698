airlock_component(wire)
