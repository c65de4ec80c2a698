#include "api/json.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cmath>
#include <set>

#include "base/crypto.h"
#include "base/text.h"

namespace airlock::api {
namespace {

namespace json = boost::json;

void append_quoted(std::string& to, std::string_view text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) {
    to.append(1, '"').append(text).push_back('"');
  } else {
    to += json::serialize(json::string_view{to_valid_utf8(text)});
  }
}

std::string quoted(std::string_view text) {
  std::string whole;
  whole.reserve(text.size() + 2);
  append_quoted(whole, text);
  return whole;
}

// To JSON Schema, 2.0 is an integer. From 2^53 on, a double may not be the number that was written.
bool is_whole(double number) { return std::abs(number) < 0x1p53 && number == std::trunc(number); }

// Every value but the first in an array or object follows a comma, so this needs no parse.
bool has_too_many_values(std::string_view text) {
  size_t values = 1;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && values <= JsonDocument::kMaxValues; ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (!in_string && (c == ',' || c == '[' || c == '{')) ++values;
  }
  return values > JsonDocument::kMaxValues;
}

// The string or the comment that `rest` starts with, or else its first byte.
std::string_view first_token(std::string_view rest) {
  if (rest.starts_with("//")) return rest.substr(0, rest.find('\n'));
  if (rest.starts_with("/*")) return rest.substr(0, std::min(rest.find("*/", 2), rest.size()) + 2);
  if (!rest.starts_with('"')) return rest.substr(0, 1);
  size_t end = 1;
  while (end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2 : 1;
  return rest.substr(0, end + 1);
}

}  // namespace

Json::Json(std::string_view text) : text_{quoted(text)} {}

Json Json::object(std::initializer_list<Member> members) {
  Json all;
  size_t size = 2;
  for (const auto& [key, value] : members) size += key.size() + value.text_.size() + 4;
  all.text_ = "{}";
  all.text_.reserve(size);
  for (const auto& [key, value] : members) all.add(key, value);
  return all;
}

Json Json::array(std::initializer_list<Json> items) {
  Json all;
  all.text_ = "[]";
  for (const Json& item : items) all.push(item);
  return all;
}

Json Json::base64(std::string_view bytes) {
  Json encoded;
  encoded.text_ = fmt::format("\"{}\"", to_base64(bytes));
  return encoded;
}

Json Json::decimal(double finite) {
  Json number;
  number.text_ = fmt::format("{:.2f}", finite);
  return number;
}

Json& Json::add(std::string_view key, const Json& value) {
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
  append_quoted(text_, key);
  text_.append(1, ':').append(value.text_).push_back('}');
  return *this;
}

Json& Json::push(const Json& item) {
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
  text_.append(item.text_).push_back(']');
  return *this;
}

JsonView::Type JsonView::type() const {
  if (value_ == nullptr || value_->is_null()) return Type::kNull;
  if (value_->is_bool()) return Type::kBoolean;
  if (value_->is_int64() || (value_->is_double() && is_whole(value_->get_double()))) return Type::kInteger;
  if (value_->is_number()) return Type::kOtherNumber;
  if (value_->is_string()) return Type::kString;
  return value_->is_array() ? Type::kArray : Type::kObject;
}

JsonView JsonView::operator[](std::string_view key) const {
  return JsonView{type() == Type::kObject ? value_->get_object().if_contains(key) : nullptr};
}

std::vector<JsonView> JsonView::items() const {
  std::vector<JsonView> all;
  if (type() != Type::kArray) return all;
  for (const json::value& item : value_->get_array()) all.emplace_back(&item);
  return all;
}

std::vector<std::pair<std::string_view, JsonView>> JsonView::members() const {
  std::vector<std::pair<std::string_view, JsonView>> all;
  if (type() != Type::kObject) return all;
  for (const auto& member : value_->get_object()) all.emplace_back(member.key(), JsonView{&member.value()});
  return all;
}

std::optional<bool> JsonView::boolean() const {
  return type() == Type::kBoolean ? std::optional{value_->get_bool()} : std::nullopt;
}

std::optional<int64_t> JsonView::integer() const {
  if (type() != Type::kInteger) return std::nullopt;
  return value_->is_int64() ? value_->get_int64() : static_cast<int64_t>(value_->get_double());
}

std::optional<std::string_view> JsonView::string() const {
  if (type() != Type::kString) return std::nullopt;
  return std::string_view{value_->get_string().data(), value_->get_string().size()};
}

std::string JsonView::json() const { return value_ == nullptr ? "null" : json::serialize(*value_); }

std::string JsonView::canonical() const {
  std::string text;
  append_canonical(text);
  return text;
}

void JsonView::append_canonical(std::string& text) const {
  if (type() == Type::kArray) {
    text += '[';
    for (const JsonView item : items()) item.append_canonical(text);
    text += ']';
  } else if (type() == Type::kObject) {
    auto sorted = members();
    std::erase_if(sorted, [](const auto& member) { return !member.second; });
    std::ranges::sort(sorted, {}, [](const auto& member) { return member.first; });
    text += '{';
    for (const auto& [key, value] : sorted) value.append_canonical(text += quoted(key));
    text += '}';
  } else if (const auto bytes = string()) {
    text.append(fmt::format("{}:", bytes->size())).append(*bytes);  // One copy, for it may be a whole file.
  } else if (const auto number = integer()) {
    text += fmt::format("{},", *number);
  } else {
    text += json() + ',';
  }
}

Result<JsonDocument> JsonDocument::parse(std::string_view text) {
  if (has_too_many_values(text)) {
    return fail(Code::kTooLarge, "the JSON has more than {} values", kMaxValues);
  }
  json::parse_options options;
  options.max_depth = kMaxDepth;
  json::error_code error;
  json::value root = json::parse(text, error, {}, options);
  if (error == json::error::too_deep) {
    return fail(Code::kInvalid, "the JSON is nested more than {} deep", kMaxDepth);
  }
  if (error) return fail(Code::kInvalid, "not valid JSON: {}", error.message());
  JsonDocument document;
  document.root_ = std::make_shared<const json::value>(std::move(root));
  return document;
}

std::string JsonDocument::blank_comments(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const std::string_view token = first_token(text);
    text.remove_prefix(token.size());
    const bool is_comment =
        token.starts_with("//") || (token.size() >= 4 && token.starts_with("/*") && token.ends_with("*/"));
    plain += is_comment ? std::string(token.size(), ' ') : token;
  }
  return plain;
}

std::optional<std::string_view> JsonDocument::find_repeated_key(std::string_view text) {
  std::vector<std::set<std::string>> open_objects;
  std::string_view last_string;
  while (!text.empty()) {
    const std::string_view token = first_token(text);
    text.remove_prefix(token.size());
    if (token.starts_with('"')) last_string = token;
    if (token == "{") open_objects.emplace_back();
    if (open_objects.empty()) continue;
    if (token == "}") open_objects.pop_back();
    if (token != ":") continue;
    json::error_code ignored;
    if (!open_objects.back().insert(json::serialize(json::parse(last_string, ignored))).second)
      return last_string;
  }
  return std::nullopt;
}

}  // namespace airlock::api
