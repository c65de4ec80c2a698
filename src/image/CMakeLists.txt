airlock_component(image LINKS LibArchive::LibArchive)

# images/base goes into the program, so that setup needs no checkout.
airlock_embed_folder(${PROJECT_SOURCE_DIR}/images/base base_recipe.inc)
target_include_directories(airlock_image PRIVATE ${PROJECT_BINARY_DIR}/src)
