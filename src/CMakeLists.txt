# Lowest first. Each folder's CMakeLists.txt says which of the others it may use.
foreach(component base model http wire guest gateway builder watchdog launcher agent vmm snapshot image node store control session api link cluster dockerfile cli)
  add_subdirectory(${component})
endforeach()
