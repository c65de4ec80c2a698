// How a template is built, in the form that every API compiles to.
//
// A "word" has its variables expanded (see variables.h) when its step's turn comes, since some of them are
// the image's.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "model/egress/document.h"
#include "model/ids.h"
#include "model/image_ref.h"
#include "model/startup.h"

namespace airlock::recipe {

inline constexpr size_t kMostStages = 64;
inline constexpr size_t kMostSteps = 1000;  // Of all stages together.

struct Scratch {};  // No files at all.
struct Archive {    // As `docker save` or an OCI layout in a tar file has it.
  std::string upload;
};
struct Packages {  // `base`, with these Debian packages.
  std::vector<std::string> names;
};
struct OtherTemplate {
  std::string reference;
};
struct EarlierStage {
  size_t index = 0;
};
using Source = std::variant<OtherTemplate, ImageSource, Archive, Packages, SnapshotId, EarlierStage, Scratch>;

struct Run {
  std::vector<std::string> argv;
  std::string user;  // For this step alone, if it is not empty.
};

// Files of a tar archive, which may be compressed.
struct FromUpload {
  std::string upload;
};
struct Copy {
  std::variant<FromUpload, EarlierStage> from;
  std::vector<std::string> sources;  // Words, and then patterns. A directory stands for its contents.
  std::string destination;           // A word. It is a directory if it ends in '/' or is one already.

  // A word: "user" or "user:group". Empty is the current user, but a stage's files keep their owners.
  std::string owner;
  std::optional<uint32_t> mode;
  bool unpacks_archives = false;  // As a Dockerfile's ADD does.
};

// All its words are expanded before any is set.
struct SetEnv {
  std::vector<std::pair<std::string, std::string>> words;
};

// A variable for the rest of its stage, which the template does not keep. One from SetEnv wins over it.
struct SetArgument {
  std::string name;
  std::string word;
};

// Made if it is missing.
struct SetDirectory {
  std::string word;
};

struct SetUser {
  std::string word;
  bool creates = false;  // A missing account is made, with a home and with sudo.
};

// Makes the account if it is missing, as SetUser does. It becomes the user unless the source names one.
struct OfferUser {
  std::string name;
};

using Action = std::variant<Run, Copy, SetEnv, SetArgument, SetDirectory, SetUser, OfferUser>;

struct Step {
  std::string label;  // How logs and errors name it: "3", or "line 12". Empty for its number in its stage.
  Action action;
  bool force = false;  // It and all after it are run again, whatever the cache has.
};

struct Stage {
  std::string label;  // Likewise, for its source. Empty is "base".
  Source source;
  std::vector<Step> steps;
};

}  // namespace airlock::recipe

namespace airlock {

struct Recipe {
  std::vector<recipe::Stage> stages;  // The last is the template. One that it does not need is not built.
  Startup startup;                    // If it is empty, that of the template that the last stage comes from.

  // For its steps. The startup has its rules, but not its credentials. Without one they may download from
  // the well-known package registries, and do nothing else.
  std::optional<egress::Document> network_policy;

  bool force = false;  // Uses nothing from the cache.
  bool pull = false;   // Asks the registry again what a tag means.
};

// An error names its field as /v1 does.
Result<> validate(const Recipe& recipe);

}  // namespace airlock
