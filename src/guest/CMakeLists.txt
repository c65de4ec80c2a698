airlock_component(guest USES wire)
