// Runs a release's startup in a guest that has just booted.
#pragma once

#include <functional>
#include <memory>

#include "base/clock.h"
#include "base/stream.h"
#include "model/node.h"

namespace airlock::node {

// With no readiness check, a start command has this long to fail.
inline constexpr Duration kStartGrace = 1s;

// An error quotes this much of the end of a command's output.
inline constexpr size_t kMostQuotedBytes = 1024;

using DialAgent = std::function<Task<Result<std::unique_ptr<Stream>>>()>;

// Ends, within kReadinessLimit, once the guest is ready, and leaves the start command running with nobody
// attached. A command's fault is kInvalid or kTimeout, and names it. `output` may be empty.
Task<Result<>> run_startup(DialAgent dial, Clock& clock, Startup startup, Node::Output output);

}  // namespace airlock::node
