// Durations and times as the API spells them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/units.h"

namespace airlock {

inline constexpr Duration kLongestDuration = std::chrono::days{3650};

// A positive decimal number and one of the units s, m, h and d, as in "30s" or "1.5m". An error names
// `field`.
Result<Duration> parse_duration(std::string_view field, std::string_view text);

// In seconds, as in "21600s" or "1.5s".
std::string format_duration(Duration duration);

// RFC 3339 in UTC, to the microsecond: "2030-01-01T00:00:00.000000Z".
std::string format_time(Time time);

// RFC 3339 with any offset, in the years 1700 to 2200.
std::optional<Time> parse_time(std::string_view text);

}  // namespace airlock
