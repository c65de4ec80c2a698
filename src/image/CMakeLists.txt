airlock_component(image LINKS LibArchive::LibArchive)

# images/base goes into the program, so that setup needs no checkout.
set(recipe ${PROJECT_SOURCE_DIR}/images/base)
file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${recipe} ${recipe}/*)
set(entries "")
foreach(name IN LISTS names)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipe}/${name})
  file(READ ${recipe}/${name} content)
  string(APPEND entries "RecipeFile{\"${name}\", R\"recipe(${content})recipe\"},\n")
endforeach()
file(CONFIGURE OUTPUT base_recipe.inc CONTENT "@entries@" @ONLY)
target_include_directories(airlock_image PRIVATE ${PROJECT_BINARY_DIR}/src)
