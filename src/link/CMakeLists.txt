airlock_component(link USES http wire)
