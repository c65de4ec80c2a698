// What `airlock doctor` looks at on the host. Nothing here changes anything.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/certificate.h"
#include "base/files.h"
#include "http/url.h"
#include "model/egress/address.h"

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

// What sandboxes' ports need, to be reached by name below the public URL.
using LookUp = std::function<Result<std::vector<egress::Address>>(const std::string& host)>;
Finding check_wildcard_dns(const http::Url& url, const LookUp& look_up);
Finding check_certificate(const Certificate& certificate, const http::Url& url, Time now);

}  // namespace airlock::cli
