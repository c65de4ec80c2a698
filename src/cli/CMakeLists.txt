airlock_component(cli USES api agent control http image launcher node session store vmm LINKS CLI11::CLI11)
