// What `airlock doctor` looks at on the host. Nothing here changes anything.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace airlock::cli {

struct Finding {
  enum class Verdict {
    kOk,
    kWarning,  // Sandboxes run, but less safely or less well than they could.
    kError,    // They do not run.
  };

  std::string check;
  Verdict verdict = Verdict::kOk;
  std::string found;
  std::string fix{};  // Given for every verdict but kOk.
};

// The checks read /proc, /sys and /dev below `root`.

// What any sandbox needs.
std::vector<Finding> check_requirements(const Path& root, const Path& data_dir);

// What a network policy needs, given the outcome of a try at diverting traffic.
Finding judge_tproxy(const Result<>& diverted);

// What makes a host safer for guests that do not trust each other.
std::vector<Finding> check_guidance(const Path& root);

}  // namespace airlock::cli
