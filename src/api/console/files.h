// The web console's files, as scripts/bundle-console made them.
#pragma once

#include <string_view>
#include <vector>

namespace airlock::api::console {

struct File {
  std::string_view name;  // Below /console/, so the page's is empty.
  std::string_view type;
  std::string_view content;
};

std::vector<File> files();

}  // namespace airlock::api::console
