// The variables in a recipe's words.
#pragma once

#include <string>
#include <string_view>

#include "model/environment.h"

namespace airlock {

inline constexpr size_t kLongestExpansion = 128 * 1024;

// Replaces $NAME, ${NAME} and a Dockerfile's other forms, such as ${NAME:-word}. `\$` and `\\` stand for
// their second character. Any other backslash or dollar sign is itself, so `$(date)` stays as it is.
// Between the braces a backslash makes any character plain. The work is bounded, as the result is.
Result<std::string> expand_variables(std::string_view word, const Environment& variables);

// The word that expands to `text`.
std::string quote_variables(std::string_view text);

}  // namespace airlock
