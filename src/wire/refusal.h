// Errors on their way from the guest to the host.
#pragma once

#include <string>

#include "base/result.h"
#include "wire/guest.pb.h"

namespace airlock::wire {

// A kInvalid error whose cause survives the trip.
Failure failure_caused_by(Refusal::Cause cause, std::string message);

Refusal to_refusal(const Error& error);

// Safe for any input: the message is short and printable, the details are the host's own words, and the code
// is never one that would blame the host or its caller's credentials.
Error to_error(const Refusal& refusal);

}  // namespace airlock::wire
