#include "model/glob.h"

#include <algorithm>

namespace airlock {
namespace {

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

Result<char32_t> take_plain(std::string_view& rest) {
  if (take(rest, "\\") && rest.empty()) return fail(Code::kInvalid, "it ends in a backslash");
  return take_character(rest);
}

Result<char32_t> take_member(std::string_view& rest) {
  if (rest.empty()) return fail(Code::kInvalid, "a [ is not closed");
  if (rest[0] == ']' || rest[0] == '-')
    return fail(Code::kInvalid, "a set lacks a character before {}", rest[0]);
  return take_plain(rest);
}

}  // namespace

char32_t take_character(std::string_view& text) {
  const auto byte = [&](size_t at) { return static_cast<unsigned char>(text[at]); };
  char32_t packed = byte(0);
  size_t size = 1;
  while (byte(0) >= 0xC0 && size < std::min<size_t>(text.size(), 4) && (byte(size) & 0xC0) == 0x80) {
    packed = packed << 8 | byte(size++);
  }
  text.remove_prefix(size);
  return packed;
}

bool Glob::Part::accepts(char32_t character) const {
  const auto holds = [&](const auto& range) { return range.first <= character && character <= range.second; };
  return std::ranges::any_of(ranges, holds) != negated;
}

Result<Glob::Part> Glob::take_set(std::string_view& rest) {
  Part set{.negated = take(rest, "^")};
  do {
    TRY(const char32_t first, take_member(rest));
    TRY(const char32_t last, take(rest, "-") ? take_member(rest) : first);
    if (last < first) return fail(Code::kInvalid, "a range runs backwards");
    set.ranges.emplace_back(first, last);
  } while (!take(rest, "]"));
  return set;
}

Result<Glob> Glob::parse(std::string_view pattern, Syntax syntax) {
  const Part slash{.ranges = {{'/', '/'}}};
  const Part anything{.negated = true, .repeats = true};
  const Part one{.ranges = syntax == Syntax::kText ? anything.ranges : slash.ranges, .negated = true};

  Glob glob;
  std::vector<Part>& parts = glob.parts_;
  for (std::string_view rest = pattern; !rest.empty();) {
    if (syntax == Syntax::kTree && take(rest, "**")) {
      // To Docker, "**.log" is any path that ends so, but "a**z" is "az" or "a.../z".
      const bool is_suffix =
          !take(rest, "/") && parts.empty() && rest.find_first_of("*?[]\\") == std::string_view::npos;
      if (is_suffix || rest.empty()) {
        parts.push_back(anything);
      } else {
        parts.insert(parts.end(), {Part{.forks = true}, anything, slash});
      }
    } else if (take(rest, "*")) {
      parts.emplace_back(one).repeats = true;
    } else if (take(rest, "?")) {
      parts.push_back(one);
    } else if (syntax != Syntax::kText && take(rest, "[")) {
      TRY(parts.emplace_back(), take_set(rest));
    } else {
      TRY(const char32_t plain, take_plain(rest));
      parts.push_back({.ranges = {{plain, plain}}});
    }
  }
  return glob;
}

bool Glob::matches(std::string_view text) const {
  Progress progress{*this};
  progress.advance(text);
  return progress.matches();
}

Glob::Progress::Progress(const Glob& glob) : glob_{&glob} { reach(0); }

// Adds `place`, and those that follow from it without a character.
void Glob::Progress::reach(size_t place) {
  while (true) {
    const auto at = std::ranges::lower_bound(places_, place);
    if (at != places_.end() && *at == place) return;
    places_.insert(at, place);
    if (place == glob_->parts_.size()) return;
    const Part& part = glob_->parts_[place];
    if (!part.forks && !part.repeats) return;
    if (part.forks) reach(place + 1);
    place += part.forks ? 3 : 1;
  }
}

void Glob::Progress::advance(char32_t character) {
  std::swap(before_, places_);
  places_.clear();
  for (const size_t place : before_) {
    if (place == glob_->parts_.size()) continue;
    const Part& part = glob_->parts_[place];
    if (part.accepts(character)) reach(part.repeats ? place : place + 1);
  }
  before_.clear();
}

void Glob::Progress::advance(std::string_view text) {
  while (!text.empty() && ways() != 0) advance(take_character(text));
}

}  // namespace airlock
