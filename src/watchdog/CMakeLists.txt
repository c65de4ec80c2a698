airlock_component(watchdog)

# Static, since its root is empty.
airlock_static_program(airlock-watchdog
  COMPONENTS watchdog base
  PARTS base/fd base/result)
