// Any word expands to a bounded text or to an error, and any text can be quoted.
#include <cstdint>
#include <cstdlib>

#include "model/variables.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string word{reinterpret_cast<const char*>(data), size};
  const airlock::Environment variables{{"A", "/usr/é/bin"}, {"E", ""}, {"W", word}};

  const auto text = airlock::expand_variables(word, variables);
  if (text && text->size() > airlock::kLongestExpansion) std::abort();

  const auto same = airlock::expand_variables(airlock::quote_variables(word), variables);
  if (size <= airlock::kLongestExpansion && (!same || *same != word)) std::abort();
  return 0;
}
