airlock_component(control USES store agent)
