airlock_component(launcher LINKS PkgConfig::seccomp)
