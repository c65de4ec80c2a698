// A Dockerfile's lines: its directives, comments, continuations, flags and here-documents.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/units.h"

namespace airlock::dockerfile {

inline constexpr size_t kMostInstructions = 4096;
inline constexpr size_t kLongestInstruction = 64 * kKiB;  // With its continuations.

struct HereDocument {
  std::string content() const;  // Without the tabs that `<<-` removes.

  std::string opening;  // As the instruction has it: `<<-"EOF"`.
  std::string name;
  bool expands = true;
  bool drops_tabs = false;
  std::string lines;
};

struct Instruction {
  struct Flag {
    std::string name;   // Without its dashes.
    std::string value;  // With its quotes. "true" if it has none.
  };

  std::string label() const;
  std::optional<std::string> flag(std::string_view wanted) const;

  // Refuses any other flag by its name, and any but --mount that is there twice.
  Result<> allow_flags(std::initializer_list<std::string_view> allowed) const;

  // The same result, with this line's number before its error.
  template <typename T>
  Result<T> blame(Result<T> result) const {
    if (!result) return while_doing(label(), std::move(result).error());
    return result;
  }

  size_t line = 0;  // Where it begins.
  char escape = '\\';
  std::string name;  // In upper case, and one that Docker has.
  std::vector<Flag> flags;
  std::string arguments;  // Trimmed, and not empty.
  std::vector<HereDocument> documents;
};

// Takes the file as it was saved. An error starts with "line N: ", unless the file is too large.
Result<std::vector<Instruction>> parse_instructions(std::string_view file);

// The opening of a here-document, or else the word, that take_word would begin with.
std::string take_argument(std::string_view& text, char escape);

}  // namespace airlock::dockerfile
