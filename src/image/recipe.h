// Runs images/base, of which the program carries a copy.
#pragma once

#include <string>
#include <vector>

#include "image/images.h"

namespace airlock::image {

// As cmake/embed_folder.cmake writes it.
struct RecipeFile {
  mode_t mode() const { return content.starts_with("#!") ? 0755 : 0644; }

  std::string_view name;
  std::string_view content;
};

// Changes when any file of the recipe does.
std::string recipe_digest();

struct RecipeOutput {
  Path layer;
  Path vmlinuz;
  std::vector<Path> modules;  // In the order of loading, and perhaps compressed.
};

// Takes a minute or two, the network and root. `work` is an empty directory that only root can enter; the
// output is inside it. No process or mount outlives the call, or this process.
Result<RecipeOutput> run_recipe(const Path& work, const Options& options);

}  // namespace airlock::image
