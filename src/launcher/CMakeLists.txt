airlock_component(launcher LINKS PkgConfig::nftables PkgConfig::seccomp)
