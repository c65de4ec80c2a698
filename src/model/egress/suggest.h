// From a sandbox's egress log to a policy.
#pragma once

#include <span>

#include "model/egress/decision.h"
#include "model/egress/document.h"

namespace airlock::egress {

// A small allowlist that lets through what `log` shows was tried, whether or not it was allowed then. It
// leaves out what no policy can allow, and what does not fit within a document's limits. It always passes
// check_document. The guest chose all that is in the log, so this is for a person to read before it is used.
Document suggest(std::span<const Decision> log);

}  // namespace airlock::egress
