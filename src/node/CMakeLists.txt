airlock_component(node USES agent image launcher vmm)
