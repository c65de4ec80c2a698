// Which of some things a person means by a name, or by the start of an id.
#pragma once

#include "cli/client/api_client.h"

namespace airlock::cli {

// How the things of one kind are named.
struct Naming {
  std::string_view one;
  std::string_view many;
  std::string_view id_prefix;
  std::string_view name_key;
};

// Its id. kNotFound if there is none, and kConflict if there are several.
Result<std::string> pick(const json::array& items, const std::string& reference, const Naming& naming,
                         bool first_name_wins = false);

}  // namespace airlock::cli
