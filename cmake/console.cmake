# Bundles the web console, and lets SOURCE, of the current folder, take its files with .incbin. As in
# src/cli/CMakeLists.txt, ccache learns of them from the dependency file.
function(airlock_build_in_console source)
  find_program(ESBUILD esbuild REQUIRED)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/console_files)
  set(files index.html console.js console.css icon.svg licenses.txt)
  list(TRANSFORM files PREPEND ${folder}/)
  set(console ${PROJECT_SOURCE_DIR}/console)
  set(bundler ${PROJECT_SOURCE_DIR}/scripts/bundle-console)
  file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${console}/src/*)
  add_custom_command(OUTPUT ${files} COMMAND ${bundler} ${folder} COMMENT "Bundling the console" VERBATIM
    DEPENDS ${inputs} ${console}/package-lock.json ${console}/tsconfig.json ${bundler} ${ESBUILD})

  set(options -Wa,-I${folder})
  foreach(file IN LISTS files)
    list(APPEND options -Xclang -fdepfile-entry=${file})
  endforeach()
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${files}" COMPILE_OPTIONS "${options}")
endfunction()
