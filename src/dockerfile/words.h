// The quotes, escapes and variables in an instruction's arguments.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace airlock::dockerfile {

inline constexpr std::string_view kSpaces = " \t\v\f";

// Removes the first word and the spaces around it. A space that is quoted or escaped does not end it.
std::string_view take_word(std::string_view& text, char escape);
std::vector<std::string> split_words(std::string_view text, char escape);

// Nothing if `text` is not a JSON array, which makes it a shell's.
Result<std::optional<std::vector<std::string>>> parse_array(std::string_view text);

struct Word {
  std::string text;             // As a recipe has it: see model/variables.h.
  std::set<std::string> names;  // Of the variables in it.
};

Result<Word> parse_word(std::string_view text, char escape);

// The same for a here-document, where quotes are plain characters.
Result<Word> parse_document(std::string_view text);

std::string upper_case(std::string_view text);

}  // namespace airlock::dockerfile
