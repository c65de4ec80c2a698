#include "dockerfile/ignore.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "base/text_file.h"

namespace airlock::dockerfile {

std::string clean_path(std::string_view path) {
  std::string clean = Path{path}.lexically_normal().relative_path();
  if (clean.ends_with('/')) clean.pop_back();
  return clean.empty() ? "." : clean;
}

Result<Ignore> Ignore::parse(std::string_view file) {
  TRY(const std::string text, normalise_text(file));
  Ignore ignore;
  size_t line = 0;
  for (const std::string_view written : split(text, '\n')) {
    ++line;
    std::string_view pattern = trim(written);
    if (written.starts_with('#') || pattern.empty()) continue;
    // Such a file would exclude nothing, and so send what it was meant to hold back.
    if (pattern.contains('\0')) {
      return fail(Code::kInvalid, "line {}: this is not text; save the file as UTF-8", line);
    }
    if (pattern.size() > kLongestPattern) {
      return fail(Code::kTooLarge, "line {}: the pattern has more than {} bytes", line, kLongestPattern);
    }
    if (ignore.rules_.size() == kMostRules) {
      return fail(Code::kTooLarge, "line {}: there are more than {} patterns", line, kMostRules);
    }

    const bool keeps = pattern.starts_with('!');
    if (keeps) pattern = trim(pattern.substr(1));
    if (pattern.empty()) return fail(Code::kInvalid, "line {}: a pattern must follow the !", line);
    auto glob = Glob::parse(clean_path(pattern), Glob::Syntax::kTree);
    if (!glob) return while_doing(fmt::format("line {}: {}", line, pattern), std::move(glob).error());
    ignore.rules_.push_back({.glob = *std::move(glob), .keeps = keeps, .line = line});
  }
  return ignore;
}

Ignore::Verdict Ignore::judge(std::string_view path) const {
  Verdict verdict;
  verdict.candidates_.reserve(rules_.size());
  for (const Rule& rule : rules_) verdict.candidates_.push_back({&rule, Glob::Progress{rule.glob}});
  if (path == ".") return verdict;
  for (const std::string_view name : split(path, '/')) verdict = verdict.beneath(name);
  return verdict;
}

Ignore::Verdict Ignore::Verdict::beneath(std::string_view name) const {
  Verdict verdict;
  verdict.decider_ = decider_;
  for (Candidate candidate : candidates_) {
    candidate.progress.advance(name);
    if (candidate.progress.matches()) {
      verdict.decider_ = candidate.rule;
      verdict.candidates_.clear();
      continue;
    }
    candidate.progress.advance("/");
    if (candidate.progress.ways() != 0) verdict.candidates_.push_back(std::move(candidate));
  }
  return verdict;
}

bool Ignore::Verdict::excludes_all_beneath() const {
  return excludes() &&
         std::ranges::none_of(candidates_, [](const Candidate& each) { return each.rule->keeps; });
}

}  // namespace airlock::dockerfile
