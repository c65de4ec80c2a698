airlock_component(agent USES wire)
add_dependencies(airlock_agent wire_generated)
