#include "model/egress/path.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "model/checks.h"
#include "model/egress/ascii.h"

namespace airlock::egress {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kHexDigits = "0123456789ABCDEF";

constexpr bool is_unreserved(char c) { return is_word(c) || c == '-' || c == '.' || c == '~'; }

// The byte for which `text` begins with an escape.
std::optional<char> unescape(std::string_view text) {
  if (text.size() < 3 || text[0] != '%') return std::nullopt;
  const size_t high = kHexDigits.find(to_upper(text[1]));
  const size_t low = kHexDigits.find(to_upper(text[2]));
  if (high == kNowhere || low == kNowhere) return std::nullopt;
  return static_cast<char>(high * 16 + low);
}

// False for a bad escape.
bool append_respelled(std::string& path, std::string_view segment) {
  while (!segment.empty()) {
    const bool is_escape = segment.front() == '%';
    const auto c = is_escape ? unescape(segment) : segment.front();
    if (!c) return false;
    if (is_escape ? is_unreserved(*c) : is_ascii(*c)) {
      path += *c;
    } else {
      const auto byte = static_cast<unsigned char>(*c);
      path += {'%', kHexDigits[byte / 16], kHexDigits[byte % 16]};
    }
    segment.remove_prefix(is_escape ? 3 : 1);
  }
  return true;
}

// Takes it from the front of `path`. Empty only at the end.
std::string_view next_segment(std::string_view& path) {
  path.remove_prefix(std::min(path.find_first_not_of('/'), path.size()));
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(segment.size());
  return segment;
}

// Windows drops the dots at the end of a name.
std::string_view next_loose_segment(std::string_view& path) {
  while (!path.empty()) {
    const std::string_view segment = next_segment(path);
    if (const size_t last = segment.find_last_not_of('.'); last != kNowhere)
      return segment.substr(0, last + 1);
  }
  return {};
}

enum class Match { kStrict, kLoose };

bool begins_with(std::string_view path, std::string_view prefix, Match match) {
  const auto next = match == Match::kStrict ? next_segment : next_loose_segment;
  for (std::string_view wanted = next(prefix); !wanted.empty(); wanted = next(prefix)) {
    const std::string_view found = next(path);
    if (found.empty()) return false;
    if (wanted == "*") continue;
    if (match == Match::kStrict ? found != wanted : !equal_but_for_case(found, wanted)) return false;
  }
  return true;
}

// As often as it can be, for a chain of servers may each decode once. Blanks and controls are dropped.
std::string fully_decoded(std::string_view text) {
  std::string plain;
  for (const char c : text) {
    plain += c;
    while (plain.size() >= 3) {
      const auto byte = unescape(std::string_view{plain}.substr(plain.size() - 3));
      if (!byte) break;
      plain.replace(plain.size() - 3, 3, 1, *byte);
    }
  }
  std::erase_if(plain, [](char c) { return c == ' ' || (is_control(c) && c != '\0'); });
  return plain;
}

std::string_view without_parameters(std::string_view segment) {
  return segment.substr(0, segment.find_first_of(std::string_view{";?#\0", 4}));
}

// What a server does with a slash or a backslash that it finds inside a segment.
enum class Reading { kKeeps, kSplits, kSplitsAfterParameters };
constexpr std::array kReadings{Reading::kKeeps, Reading::kSplits, Reading::kSplitsAfterParameters};

bool is_disputed(std::string_view path) { return path.find_first_of("%;\\") != kNowhere; }

std::string read_loosely(std::string_view path, Reading reading) {
  std::string loose;
  while (!path.empty()) {
    std::string segment = fully_decoded(next_segment(path));
    if (reading == Reading::kKeeps) {
      std::ranges::replace(segment, '/', '\\');
    } else {
      std::ranges::replace(segment, '\\', '/');
    }
    std::string_view parts = segment;
    if (reading != Reading::kSplits) parts = without_parameters(parts);
    while (!parts.empty()) loose.append("/").append(without_parameters(next_segment(parts)));
  }
  return loose;
}

bool has_parent(std::string_view loose) {
  if (loose.find_first_of("\xC0\xC1") != kNowhere) return true;  // Overlong UTF-8 can spell a dot or a slash.
  while (!loose.empty()) {
    if (next_segment(loose) == "..") return true;
  }
  return false;
}

}  // namespace

RequestPath::RequestPath(std::string text) : text_{std::move(text)} {
  if (!is_disputed(text_)) return;
  for (const Reading reading : kReadings) readings_.push_back(read_loosely(text_, reading));
  hides_parent_ = std::ranges::any_of(readings_, has_parent);
}

std::optional<RequestPath> RequestPath::parse(std::string_view target) {
  const auto is_forbidden = [](char c) { return is_control(c) || c == ' ' || c == '#'; };
  if (!target.starts_with('/') || std::ranges::any_of(target, is_forbidden)) return std::nullopt;

  std::string_view rest = target.substr(0, target.find('?'));
  std::string path;
  path.reserve(rest.size());
  while (!rest.empty()) {
    if (!path.ends_with('/')) path += '/';
    const size_t start = path.size();
    if (!append_respelled(path, next_segment(rest))) return std::nullopt;
    const std::string_view segment = std::string_view{path}.substr(start);
    if (segment == ".." && start > 1) {
      path.resize(path.rfind('/', start - 2) + 1);
    } else if (segment == "." || segment == "..") {
      path.resize(start);
    }
  }
  return RequestPath{std::move(path)};
}

bool RequestPath::is_surely_under(std::string_view prefix) const {
  return prefix == "/" || (!hides_parent_ && begins_with(text_, prefix, Match::kStrict));
}

bool RequestPath::may_be_under(std::string_view prefix) const {
  if (hides_parent_ || begins_with(text_, prefix, Match::kStrict)) return true;
  if (begins_with(text_, prefix, Match::kLoose)) return true;
  const bool is_prefix_disputed = is_disputed(prefix);
  if (readings_.empty() && !is_prefix_disputed) return false;
  return std::ranges::any_of(kReadings, [&](Reading reading) {
    const std::string& path = readings_.empty() ? text_ : readings_[std::to_underlying(reading)];
    if (!is_prefix_disputed) return begins_with(path, prefix, Match::kLoose);
    return begins_with(path, read_loosely(prefix, reading), Match::kLoose);
  });
}

}  // namespace airlock::egress
