airlock_component(store LINKS SQLite::SQLite3)
