// The path of a request, as rules see it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace airlock::egress {

// Servers disagree about paths: on whether %2F or a backslash parts segments, whether ";x" belongs to one,
// whether case matters. So a path has a strict reading and a loose one. A rule that allows must match the
// strict one, which may hide no ".." from it; a rule that denies need match only either.
class RequestPath {
 public:
  // From a target that begins with '/'; its query is left out. Decodes the escapes of unreserved characters,
  // puts the others in upper case, escapes bytes past ASCII, merges slashes and resolves dot segments.
  // Nothing for a bad escape, a control character, a space or a '#'.
  static std::optional<RequestPath> parse(std::string_view target);

  // Normalised. Where a rule looks at paths, this is what the origin is sent.
  const std::string& text() const { return text_; }

  // `prefix` is the text of a RequestPath. It matches whole segments, and a segment "*" matches any one.
  // A path that hides a ".." may be under any prefix, and is surely under none but "/".
  bool is_surely_under(std::string_view prefix) const;
  bool may_be_under(std::string_view prefix) const;

  bool operator==(const RequestPath&) const = default;

 private:
  explicit RequestPath(std::string text);

  std::string text_;
  std::vector<std::string> readings_;  // The loose ones; none if `text_` has nothing to disagree about.
  bool hides_parent_ = false;
};

}  // namespace airlock::egress
