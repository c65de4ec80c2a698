#include "dockerfile/words.h"

#include <boost/json/parse.hpp>

#include "model/checks.h"
#include "model/variables.h"

namespace airlock::dockerfile {
namespace {

void skip_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
}

// Spells a Dockerfile's word as a recipe's. What follows a name between braces needs no parsing here: its
// modifiers pass as any other characters do.
class Translator {
 public:
  Translator(std::string_view text, char escape, std::string_view quotes)
      : rest_{text}, escape_{escape}, quotes_{quotes} {}

  Result<Word> run() && {
    while (!rest_.empty()) TRY(step(take()));
    if (!open_.empty()) return fail(Code::kInvalid, "a closing {} is missing", open_.back());

    Environment samples;  // With which only a mistake of syntax fails.
    for (const std::string& name : word_.names) samples[name] = "x";
    TRY(expand_variables(word_.text, samples));
    return std::move(word_);
  }

 private:
  char take() {
    const char c = rest_[0];
    rest_.remove_prefix(1);
    return c;
  }

  std::string take_while(bool (*wanted)(char)) {
    std::string taken;
    while (!rest_.empty() && wanted(rest_[0])) taken += take();
    return taken;
  }

  bool next_is_one_of(std::string_view set) const { return !rest_.empty() && set.contains(rest_[0]); }

  void add_plain(char c) {
    const std::string_view special = braces_ == 0 ? "$\\" : "$\\}/*?#%";
    if (special.contains(c)) word_.text += '\\';
    word_.text += c;
  }

  Result<> step(char c) {
    const bool is_verbatim = open_.ends_with('\'');
    const bool in_quotes = is_verbatim || open_.ends_with('"');
    if (open_.ends_with(c)) {
      open_.pop_back();
      if (in_quotes) return {};
      --braces_;
      word_.text += c;
    } else if (c == '$' && !is_verbatim) {
      return variable();
    } else if (c == escape_ && !is_verbatim &&
               (!in_quotes || next_is_one_of(std::string{'"', '$', escape_}))) {
      if (!rest_.empty()) add_plain(take());
    } else if (in_quotes || c == '\\') {
      add_plain(c);
    } else if (quotes_.contains(c)) {
      open_ += c;
    } else {
      word_.text += c;
    }
    return {};
  }

  Result<> variable() {
    // A shell's special parameters are never set.
    if (!take_while(is_digit).empty()) return {};
    if (next_is_one_of("@*#?-$!")) {
      take();
      return {};
    }

    const bool is_braced = next_is_one_of("{") && take() == '{';
    const std::string name = take_while(is_word);
    if (name.empty() || is_digit(name[0])) {
      if (is_braced) return fail(Code::kInvalid, "a variable's name must follow ${{");
      add_plain('$');
      return {};
    }
    word_.names.insert(name);
    word_.text += "${" + name;
    if (is_braced) {
      open_ += '}';
      ++braces_;
    } else {
      word_.text += '}';
    }
    return {};
  }

  std::string_view rest_;
  char escape_;
  std::string_view quotes_;
  std::string open_;  // The characters that are awaited, innermost last.
  size_t braces_ = 0;
  Word word_;
};

}  // namespace

std::string_view take_word(std::string_view& text, char escape) {
  skip_spaces(text);
  size_t size = 0;
  for (char quote = 0; size < text.size() && (quote != 0 || !kSpaces.contains(text[size])); ++size) {
    const char c = text[size];
    if (c == escape && quote != '\'') {
      ++size;
    } else if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    }
  }
  const std::string_view word = text.substr(0, size);
  text.remove_prefix(word.size());
  skip_spaces(text);
  return word;
}

std::vector<std::string> split_words(std::string_view text, char escape) {
  std::vector<std::string> words;
  for (skip_spaces(text); !text.empty();) words.emplace_back(take_word(text, escape));
  return words;
}

Result<std::optional<std::vector<std::string>>> parse_array(std::string_view text) {
  if (!text.starts_with('[')) return std::nullopt;
  boost::json::error_code error;
  const boost::json::value array = boost::json::parse(text, error);
  if (error) return std::nullopt;

  std::vector<std::string> items;
  items.reserve(array.get_array().size());
  for (const boost::json::value& item : array.get_array()) {
    if (!item.is_string()) return fail(Code::kInvalid, "a JSON array must hold only strings");
    if (items.emplace_back(item.get_string()).contains('\0')) {
      return fail(Code::kInvalid, "a string must not hold NUL");
    }
  }
  return items;
}

Result<Word> parse_word(std::string_view text, char escape) { return Translator{text, escape, "\"'"}.run(); }

Result<Word> parse_document(std::string_view text) { return Translator{text, '\\', ""}.run(); }

std::string upper_case(std::string_view text) {
  std::string upper{text};
  for (char& c : upper) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return upper;
}

}  // namespace airlock::dockerfile
