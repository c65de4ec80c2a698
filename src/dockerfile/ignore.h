// A .dockerignore file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/glob.h"

namespace airlock::dockerfile {

inline constexpr size_t kMostRules = 10'000;
inline constexpr size_t kLongestPattern = 4096;

// As Go's filepath.Clean, and then relative to the context, whose root is ".".
std::string clean_path(std::string_view path);

// The last rule that matches a path, or a directory above it, decides.
class Ignore {
  struct Rule {
    Glob glob;
    bool keeps = false;
    size_t line = 0;
  };

 public:
  // What the rules say of one path. It has read that much of each, so a walk reads each name once.
  class Verdict {
   public:
    Verdict beneath(std::string_view name) const;

    bool excludes() const { return decider_ != nullptr && !decider_->keeps; }
    bool excludes_all_beneath() const;
    size_t line() const { return decider_->line; }  // Of the rule that excludes it.

   private:
    friend class Ignore;
    struct Candidate {
      const Rule* rule;
      Glob::Progress progress;
    };

    const Rule* decider_ = nullptr;
    std::vector<Candidate> candidates_;  // The later rules that could match beneath it.
  };

  // Takes the file as it was saved. An error starts with "line N: ".
  static Result<Ignore> parse(std::string_view file);

  // `path` is clean. The verdict must not outlive the rules.
  Verdict judge(std::string_view path) const;

 private:
  std::vector<Rule> rules_;
};

}  // namespace airlock::dockerfile
