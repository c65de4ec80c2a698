// Patterns with wildcards, as a Dockerfile has them. Nothing backtracks: a character is looked at once.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"

namespace airlock {

// Removes the first character, with all its bytes if it is UTF-8. Characters compare as their code points do.
char32_t take_character(std::string_view& text);

class Glob {
 public:
  // In each, a backslash makes the next character plain.
  enum class Syntax {
    kText,  // `?` is any character, and `*` any number of them.
    kPath,  // Neither is a '/'. `[a-z]` and `[^a-z]` are sets, as in Go's filepath.Match.
    kTree,  // And `**` is any number of directories, as in an ignore file.
  };

  // How far a text has come through a glob, which must outlive this.
  class Progress {
   public:
    explicit Progress(const Glob& glob);

    void advance(char32_t character);
    void advance(std::string_view text);

    bool matches() const { return !places_.empty() && places_.back() == glob_->parts_.size(); }
    size_t ways() const { return places_.size(); }  // With none, no longer text can match.

   private:
    void reach(size_t place);

    const Glob* glob_;
    std::vector<size_t> places_;  // The parts that may come next, in order.
    std::vector<size_t> before_;  // Only kept for its memory.
  };

  static Result<Glob> parse(std::string_view pattern, Syntax syntax);

  bool matches(std::string_view text) const;

 private:
  struct Part {
    bool accepts(char32_t character) const;

    std::vector<std::pair<char32_t, char32_t>> ranges;
    bool negated = false;
    bool repeats = false;  // Any number of times, or none.
    bool forks = false;    // It takes no character, and the next two parts may be left out.
  };

  static Result<Part> take_set(std::string_view& rest);

  std::vector<Part> parts_;
};

}  // namespace airlock
