airlock_component(node USES agent image launcher snapshot vmm wire)
