airlock_component(store LINKS SQLite::SQLite3 ${CMAKE_DL_LIBS})
target_include_directories(airlock_store SYSTEM PRIVATE ${pq_INCLUDE_DIRS})
