airlock_component(image LINKS LibArchive::LibArchive)
