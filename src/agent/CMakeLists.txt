airlock_component(agent USES wire)
