airlock_component(control USES store agent LINKS prometheus-cpp::core)
