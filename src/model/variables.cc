#include "model/variables.h"

#include <optional>

#include "base/text.h"
#include "model/checks.h"
#include "model/glob.h"

namespace airlock {
namespace {

constexpr int kDeepest = 16;
constexpr size_t kMostWork = 8 * kLongestExpansion;  // Bytes copied, and steps of matching.

bool starts_with_name(std::string_view text) {
  return !text.empty() && is_word(text[0]) && !is_digit(text[0]);
}

class Expander {
 public:
  Expander(std::string_view word, const Environment& variables) : rest_{word}, variables_{variables} {}

  // Up to one of `ends`, which is left. A pattern keeps its backslashes.
  Result<std::string> expand(std::string_view ends = "", bool is_pattern = false) {
    std::string text;
    while (!rest_.empty() && !ends.contains(rest_[0])) {
      TRY(const std::string piece, next_piece(is_pattern));
      TRY(append(text, piece));
    }
    return text;
  }

 private:
  bool take(char wanted) {
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string take_bytes(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return std::string{taken};
  }

  std::string take_name() { return take_bytes(std::ranges::find_if_not(rest_, is_word) - rest_.begin()); }

  Result<> spend(size_t work) {
    work_ += work;
    if (work_ > kMostWork) return fail(Code::kTooLarge, "its variables take too much work to expand");
    return {};
  }

  Result<> append(std::string& text, std::string_view piece) {
    if (text.size() + piece.size() > kLongestExpansion) {
      return fail(Code::kTooLarge, "it expands to more than {} bytes", kLongestExpansion);
    }
    text += piece;
    return spend(piece.size());
  }

  std::optional<std::string_view> value_of(const std::string& name) const {
    const auto found = variables_.find(name);
    if (found == variables_.end()) return std::nullopt;
    return found->second;
  }

  Result<std::string> next_piece(bool is_pattern) {
    if (take('\\')) {
      if (depth_ == 0 && !rest_.starts_with('$') && !rest_.starts_with('\\')) return "\\";
      return (is_pattern ? "\\" : "") + take_bytes(1);
    }
    if (!take('$')) return take_bytes(1);
    if (starts_with_name(rest_)) return std::string{value_of(take_name()).value_or("")};
    if (!rest_.starts_with('{') || !starts_with_name(rest_.substr(1))) return "$";

    take('{');
    if (++depth_ > kDeepest) return fail(Code::kTooLarge, "its variables nest more than {} deep", kDeepest);
    const std::string name = take_name();
    TRY(std::string value, modified(name));
    if (!take('}')) return fail(Code::kInvalid, "${{{} lacks its }}", name);
    --depth_;
    return value;
  }

  // What follows the name, up to the brace.
  Result<std::string> modified(const std::string& name) {
    const auto found = value_of(name);
    const std::string_view value = found.value_or("");
    if (rest_.empty() || rest_.starts_with('}')) return std::string{value};
    if (take('#')) return without_prefix(value, take('#'));
    if (take('%')) return without_suffix(value, take('%'));
    if (take('/')) return replaced(value, take('/'));

    const bool is_set = take(':') ? !value.empty() : found.has_value();
    const std::string modifier = take_bytes(1);
    if (modifier != "-" && modifier != "+" && modifier != "?") {
      return fail(Code::kInvalid, "${{{}...}} has the unknown modifier \"{}\"", name, printable(modifier));
    }
    TRY(std::string word, expand("}"));
    if (modifier == "+") return is_set ? word : "";
    if (is_set) return std::string{value};
    if (modifier == "-") return word;
    return fail(Code::kInvalid, "{}: {}", name, word.empty() ? "it must be set" : printable(word));
  }

  Result<Glob> take_pattern(std::string_view ends) {
    TRY(const std::string pattern, expand(ends, true));
    auto glob = Glob::parse(pattern, Glob::Syntax::kText);
    if (!glob) return while_doing("a variable's pattern", std::move(glob).error());
    return glob;
  }

  // The size of the shortest or the longest start of `text` that matches.
  Result<std::optional<size_t>> match_start(const Glob& glob, std::string_view text, bool longest) {
    std::optional<size_t> size;
    Glob::Progress progress{glob};
    for (std::string_view rest = text; progress.ways() != 0; progress.advance(take_character(rest))) {
      TRY(spend(progress.ways()));
      if (progress.matches()) size = text.size() - rest.size();
      if (rest.empty() || (size && !longest)) break;
    }
    return size;
  }

  Result<std::string> without_prefix(std::string_view value, bool longest) {
    TRY(const Glob glob, take_pattern("}"));
    TRY(const auto size, match_start(glob, value, longest));
    return std::string{value.substr(size.value_or(0))};
  }

  Result<std::string> without_suffix(std::string_view value, bool longest) {
    TRY(const Glob glob, take_pattern("}"));
    size_t kept = value.size();
    for (std::string_view suffix = value;; take_character(suffix)) {
      TRY(const auto size, match_start(glob, suffix, true));
      if (size == suffix.size()) kept = value.size() - suffix.size();
      if (suffix.empty() || (longest && kept != value.size())) return std::string{value.substr(0, kept)};
    }
  }

  Result<std::string> replaced(std::string_view value, bool everywhere) {
    TRY(const Glob glob, take_pattern("/}"));
    take('/');
    TRY(const std::string replacement, expand("}"));
    std::string text;
    while (!value.empty()) {
      TRY(const auto size, match_start(glob, value, true));
      if (size.value_or(0) == 0) {
        const std::string_view before = value;
        take_character(value);
        TRY(append(text, before.substr(0, before.size() - value.size())));
        continue;
      }
      TRY(append(text, replacement));
      value.remove_prefix(*size);
      if (!everywhere) break;
    }
    TRY(append(text, value));
    return text;
  }

  std::string_view rest_;
  const Environment& variables_;
  int depth_ = 0;
  size_t work_ = 0;
};

}  // namespace

Result<std::string> expand_variables(std::string_view word, const Environment& variables) {
  return Expander{word, variables}.expand();
}

std::string quote_variables(std::string_view text) {
  std::string word;
  for (const char c : text) {
    if (c == '$' || c == '\\') word += '\\';
    word += c;
  }
  return word;
}

}  // namespace airlock
