#include "dockerfile/instructions.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "base/text_file.h"
#include "dockerfile/plan.h"
#include "dockerfile/words.h"

namespace airlock::dockerfile {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"ADD", "ARG", "CMD", "COPY", "ENTRYPOINT", "ENV", "EXPOSE", "FROM", "HEALTHCHECK", "LABEL", "MAINTAINER",
     "ONBUILD", "RUN", "SHELL", "STOPSIGNAL", "USER", "VOLUME", "WORKDIR"});

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

bool is_blank_or_comment(std::string_view line) {
  line = without_leading(line, kSpaces);
  return line.empty() || line.starts_with('#');
}

// Comments may be in any encoding, but the rest goes into JSON.
Result<> check_encoding(std::string_view text) {
  if (!text.contains('\0') && to_valid_utf8(text) == text) return {};
  return fail(Code::kInvalid, "this is not text; save the file as UTF-8");
}

// `[FD]<<[-]NAME`, where the name may be quoted.
std::optional<HereDocument> parse_opening(std::string_view argument) {
  std::string_view rest = without_leading(argument, "0123456789");
  if (!rest.starts_with("<<")) return std::nullopt;
  HereDocument document{.opening = std::string{argument}, .drops_tabs = rest.starts_with("<<-")};
  rest = without_leading(rest.substr(document.drops_tabs ? 3 : 2), kSpaces);
  if (rest.contains('<') || rest.ends_with("))")) return std::nullopt;  // A here-string, or a shift.
  for (const char c : rest) {
    if (c == '"' || c == '\'') {
      document.expands = false;
    } else if (c != '\\') {
      document.name += c;
    }
  }
  if (document.name.empty()) return std::nullopt;
  return document;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lines_{split(text, '\n')} {}

  Result<std::vector<Instruction>> run() {
    while (next_ < lines_.size()) {
      TRY(const bool was_one, Instruction{.line = next_ + 1}.blame(directive(trim(lines_[next_]))));
      if (!was_one) break;
      ++next_;
    }
    std::vector<Instruction> instructions;
    while (skip_comments()) {
      Instruction& instruction = instructions.emplace_back(Instruction{.line = next_ + 1, .escape = escape_});
      if (instructions.size() > kMostInstructions) {
        return fail(Code::kTooLarge, "{}: there are more than {} instructions", instruction.label(),
                    kMostInstructions);
      }
      TRY(instruction.blame(read(instruction)));
      if (instruction.name.empty()) instructions.pop_back();
    }
    return instructions;
  }

 private:
  Result<bool> directive(std::string_view line) {
    const size_t equals = line.find('=');
    if (!line.starts_with('#') || equals == std::string_view::npos) return false;
    const std::string_view written = trim(line.substr(1, equals - 1));
    const std::string name = upper_case(written);
    const std::string_view value = trim(line.substr(equals + 1));
    if (value.empty() || (name != "ESCAPE" && name != "SYNTAX" && name != "CHECK")) return false;

    if (!directives_.insert(name).second) return fail(Code::kInvalid, "# {}= is there twice", written);
    if (name == "SYNTAX" && !value.contains("dockerfile")) {
      return fail(Code::kUnsupported, "# syntax={} is not supported: only Docker's own syntax is", value);
    }
    if (name == "ESCAPE") {
      if (value != "\\" && value != "`") return fail(Code::kInvalid, "# escape= must be \\ or `");
      escape_ = value[0];
    }
    return true;
  }

  // False at the end of the file.
  bool skip_comments() {
    while (next_ < lines_.size() && is_blank_or_comment(lines_[next_])) ++next_;
    return next_ < lines_.size();
  }

  Result<std::string> join_continuations() {
    std::string text;
    for (bool continues = true; continues && skip_comments();) {
      const std::string_view line = lines_[next_++];
      const std::string_view solid = line.substr(0, line.find_last_not_of(" \t") + 1);
      continues = solid.ends_with(escape_) && !solid.ends_with(std::string(2, escape_));
      text += continues ? solid.substr(0, solid.size() - 1) : line;
      if (text.size() > kLongestInstruction) {
        return fail(Code::kTooLarge, "the instruction has more than {} bytes", kLongestInstruction);
      }
    }
    TRY(check_encoding(text));
    return text;
  }

  // Leaves it without a name if there was only a continuation.
  Result<> read(Instruction& instruction) {
    TRY(const std::string text, join_continuations());
    std::string_view rest = trim(text);
    if (rest.empty()) return {};
    const std::string_view name = take_word(rest, escape_);
    instruction.name = upper_case(name);
    if (std::ranges::find(kNames, instruction.name) == kNames.end()) {
      return fail(Code::kInvalid, "{} is not an instruction", name.substr(0, 64));
    }

    while (rest.starts_with("--")) {
      const std::string_view flag = take_word(rest, escape_).substr(2);
      if (flag.empty()) break;
      const size_t equals = flag.find('=');
      instruction.flags.push_back(
          {.name = std::string{flag.substr(0, equals)},
           .value = std::string{equals == std::string_view::npos ? "true" : flag.substr(equals + 1)}});
    }
    if (rest.empty()) return fail(Code::kInvalid, "{} needs an argument", instruction.name);
    instruction.arguments = rest;

    if (instruction.name != "RUN" && instruction.name != "COPY" && instruction.name != "ADD") return {};
    TRY(const auto array, parse_array(rest));
    while (!array && !rest.empty()) {
      auto document = parse_opening(take_argument(rest, '\\'));
      if (document) TRY(read_lines(instruction.documents.emplace_back(*std::move(document))));
    }
    return {};
  }

  Result<> read_lines(HereDocument& document) {
    while (next_ < lines_.size()) {
      const std::string_view line = lines_[next_++];
      if (without_leading(line, document.drops_tabs ? "\t" : "") == document.name) {
        return check_encoding(document.lines);
      }
      document.lines.append(line) += '\n';
    }
    return fail(Code::kInvalid, "no line {} ends the here-document", document.name);
  }

  std::vector<std::string_view> lines_;
  size_t next_ = 0;
  char escape_ = '\\';
  std::set<std::string> directives_;
};

}  // namespace

std::string HereDocument::content() const {
  std::string text;
  for (const char c : lines) {
    const bool is_indent = c == '\t' && (text.empty() || text.back() == '\n');
    if (!drops_tabs || !is_indent) text += c;
  }
  return text;
}

std::string Instruction::label() const { return fmt::format("line {}", line); }

std::optional<std::string> Instruction::flag(std::string_view wanted) const {
  const auto found = std::ranges::find(flags, wanted, &Flag::name);
  if (found == flags.end()) return std::nullopt;
  return found->value;
}

Result<> Instruction::allow_flags(std::initializer_list<std::string_view> allowed) const {
  std::set<std::string_view> seen;
  for (const Flag& each : flags) {
    if (std::ranges::find(allowed, each.name) == allowed.end()) {
      return fail(Code::kUnsupported, "{} --{} is not supported", name, each.name);
    }
    if (!seen.insert(each.name).second && each.name != "mount") {
      return fail(Code::kInvalid, "{} has --{} twice", name, each.name);
    }
  }
  return {};
}

std::string take_argument(std::string_view& text, char escape) {
  std::string argument{take_word(text, escape)};
  const std::string_view sign = without_leading(argument, "0123456789");
  if (sign == "<<" || sign == "<<-") argument.append(" ").append(take_word(text, escape));
  return argument;
}

Result<std::vector<Instruction>> parse_instructions(std::string_view file) {
  if (file.size() > kLargestFile) return fail(Code::kTooLarge, "it has more than {} bytes", kLargestFile);
  TRY(const std::string text, normalise_text(file));
  return Parser{text}.run();
}

}  // namespace airlock::dockerfile
