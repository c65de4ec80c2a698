airlock_component(vmm USES launcher http)
