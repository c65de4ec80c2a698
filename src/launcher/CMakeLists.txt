airlock_component(launcher USES watchdog LINKS PkgConfig::nftables PkgConfig::seccomp)
airlock_build_in(airlock_launcher airlock-watchdog watchdog_program.cc)
