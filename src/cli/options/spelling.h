// What a person meant by a command, an option or a key that does not exist.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace airlock::cli {

// The nearest name, if it is a slip of the keys away; or else the nearest of which one is part of the other.
// Empty if there is none.
std::string likely_meant(std::string_view typed, const std::vector<std::string>& names);

// Of commands, or of options.
template <typename Named>
std::vector<std::string> names_of(const std::vector<Named>& all) {
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const Named& each : all) names.emplace_back(each.name);
  return names;
}

}  // namespace airlock::cli
