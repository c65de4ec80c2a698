#pragma once

#include <string>

#include "model/isolation.h"

namespace airlock {

// A VMM on one machine. Memory that one has captured loads only on another with the same fields, but
// `version`.
struct VmmIdentity {
  Isolation isolation = Isolation::kQemuEmulated;
  std::string version;  // For people.
  std::string build;    // The name of its installed copy.
  std::string machine;  // The revision of the virtual hardware that Airlock asks of it.
  std::string host;     // What the guest sees of the host: its CPU, for one.

  bool operator==(const VmmIdentity&) const = default;
};

}  // namespace airlock
