airlock_component(dockerfile LINKS LibArchive::LibArchive)
