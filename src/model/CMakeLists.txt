airlock_component(model LINKS PkgConfig::idn2)
