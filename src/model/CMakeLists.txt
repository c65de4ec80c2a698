airlock_component(model)
