// What a client can know of a stage's variables. It needs a few of them: to find an image, or a file.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dockerfile/words.h"

namespace airlock::dockerfile {

inline constexpr size_t kMostVariables = 1024;

class Scope {
 public:
  // The one before the first FROM, which has the platform's arguments and no image's variables.
  static Scope global();

  // With no word it keeps its value, or has none. ENV wins over it.
  Result<> set_argument(const std::string& name, const std::optional<Word>& word);
  Result<> set_environment(const std::vector<std::pair<std::string, Word>>& words);

  std::optional<std::string> value_of(const std::string& name) const;

  // Fails if the result could depend on the image.
  Result<std::string> expand(const Word& word) const;
  Result<std::string> expand(std::string_view text, char escape) const;

 private:
  struct Variable {
    std::optional<std::string> value;
    bool is_known = true;
    bool is_environment = false;
  };

  std::optional<std::string> unknown_in(const Word& word) const;
  Result<Variable> evaluate(const Word& word) const;
  Result<> check_count() const;

  std::map<std::string, Variable> variables_;
  bool is_global_ = false;
};

}  // namespace airlock::dockerfile
