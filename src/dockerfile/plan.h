// From a Dockerfile and its context to what a client sends to have them built. All of it blocks.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "model/environment.h"
#include "model/recipe.h"

namespace airlock::dockerfile {

inline constexpr size_t kLargestFile = 1 * kMiB;  // A Dockerfile, or an ignore file.

struct Request {
  std::string text;  // The Dockerfile, as it was saved.
  Path file;         // Where it is, for errors and for NAME.dockerignore. Empty for standard input.
  Path context;      // A directory. Only what COPY and ADD name is read.
  Environment arguments;
  std::string target;  // A stage's name. Empty is the last stage.
};

// Gives the next piece, valid until the next call, and an empty one at the end.
using Reader = std::function<Result<std::string_view>()>;

// A tar archive, which is made as it is read.
struct Upload {
  std::string key;    // "sha256:" and the digest of its bytes.
  uint64_t size = 0;  // Exactly that many are read, or the reader names a file that has changed since.
  std::string label;  // Of the first step that needs it.
  std::function<Reader()> open;
};

struct Plan {
  Recipe recipe;                      // Only its stages and its startup are set.
  std::vector<std::string> warnings;  // Each is one line.
  std::vector<Upload> uploads;        // No key is there twice.
};

// An error of the Dockerfile's starts with its name and "line N: ". Errors and warnings are safe to print.
Result<Plan> make_plan(const Request& request);

}  // namespace airlock::dockerfile
