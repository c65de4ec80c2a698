// Registries are often busy for a moment, and long downloads break. Their usual clients try again, and so do
// these.
#pragma once

#include <chrono>

#include "builder/web.h"

namespace airlock::builder {

inline constexpr int kMostRepeats = 3;
inline constexpr std::chrono::seconds kLongestPause{30};
inline constexpr int kMostResumptions = 5;

// Repeats a request that an origin is too busy for: after 1, 2 and 4 s, or as Retry-After says. The last
// reply is given as it is, and so is one that asks for more than the longest pause.
Transport with_repeats(Transport transport, std::function<void(std::chrono::seconds)> pause);

// Goes on from where `body` breaks off, if it has given anything since the last break. `ask_again` sends the
// same request with one more header.
Input with_resumptions(Input body, std::function<Result<Reply>(std::string header)> ask_again);

}  // namespace airlock::builder
