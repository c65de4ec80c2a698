#include "cli/client/json_file.h"

#include <algorithm>
#include <boost/json/stream_parser.hpp>

#include "api/json.h"
#include "base/text.h"
#include "base/text_file.h"
#include "cli/client/replies.h"

namespace airlock::cli {
namespace {

constexpr size_t kLineWidth = 100;

Failure fault_at(std::string_view text, size_t offset, std::string_view problem) {
  const std::string_view before = text.substr(0, offset);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  return fail(Code::kInvalid, "line {}, column {}: {}", std::ranges::count(before, '\n') + 1,
              std::ranges::count_if(line, starts_character) + 1, problem);
}

Failure explain(std::string_view text, size_t offset, const boost::system::error_code& error) {
  if (error == json::error::incomplete)
    return fault_at(text, text.find_last_not_of(" \t\n") + 1, "the JSON ends too soon");
  const std::string_view rest = text.substr(offset);
  if (text.contains('\0') || to_valid_utf8(text) != text)
    return fault_at(text, offset, "this is not UTF-8 text; save the file as UTF-8");
  if (rest.starts_with('\'') || rest.starts_with("“") || rest.starts_with("”"))
    return fault_at(text, offset, "JSON takes only straight double quotes");
  if (error == json::error::extra_data) return fault_at(text, offset, "more follows the end of the JSON");
  return fault_at(text, offset,
                  fmt::format("not valid JSON, at: {}",
                              to_valid_utf8(trim(rest.substr(0, std::min<size_t>(rest.find('\n'), 24))))));
}

std::string one_line(const json::value& value) { return std::string{trim(format_json(value))}; }

std::string indented(const json::value& value, const std::string& margin) {
  std::string line = one_line(value);
  if (!value.is_structured() || (!margin.empty() && margin.size() + line.size() <= kLineWidth)) return line;
  const std::string inner = margin + "  ";
  std::string entries;
  const auto add = [&](const std::string& label, const json::value& entry) {
    entries += fmt::format("{}\n{}{}{}", entries.empty() ? "" : ",", inner, label, indented(entry, inner));
  };
  for (const json::value& item : items_of(value)) add("", item);
  if (value.is_object()) {
    for (const auto& [key, member] : value.get_object()) add(one_line(json::string{key}) + ": ", member);
  }
  return fmt::format("{}{}\n{}{}", line.front(), entries, margin, line.back());
}

}  // namespace

Result<json::value> parse_json_file(std::string_view content) {
  TRY(const std::string text, normalise_text(content));
  if (trim(text).empty()) return fail(Code::kInvalid, "line 1: the file is empty");
  json::parse_options options;
  options.allow_trailing_commas = true;
  json::stream_parser parser{{}, options};
  boost::system::error_code error;
  const size_t taken = parser.write(api::JsonDocument::blank_comments(text), error);
  if (!error) parser.finish(error);
  if (error) return explain(text, taken, error);
  if (const auto key = api::JsonDocument::find_repeated_key(text))
    return fault_at(text, key->data() - text.data(), fmt::format("{} comes twice in one object", *key));
  return parser.release();
}

std::string format_json_file(const json::value& value) { return indented(value, "") + '\n'; }

}  // namespace airlock::cli
