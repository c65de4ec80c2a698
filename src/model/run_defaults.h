// What a template's commands get unless they say otherwise.
#pragma once

#include <string>
#include <string_view>

#include "model/environment.h"

namespace airlock {

struct RunDefaults {
  std::string user;  // A name or a uid, perhaps with ":group". Empty is `user`.
  std::string cwd;   // Absolute. Empty is the user's home.
  Environment env;

  bool operator==(const RunDefaults&) const = default;
};

// The user, the directory and each NAME=VALUE, all ended by NUL. Layers and the database hold this form.
std::string to_text(const RunDefaults& defaults);
Result<RunDefaults> parse_run_defaults(std::string_view text);

}  // namespace airlock
