#include "http/message.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace airlock::http {
namespace {

constexpr auto kHopHeaders = std::to_array<std::string_view>(
    {"connection", "content-length", "keep-alive", "proxy-authenticate", "proxy-authorization",
     "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"});

char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

bool fits_a_token(char c) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";
  return kAllowed.contains(to_lower(c));
}

bool fits_a_value(unsigned char c) { return c == '\t' || (c >= ' ' && c != 0x7F); }

auto is_named(std::string_view name) {
  return [name](const Field& field) { return equal_ignoring_case(field.name, name); };
}

}  // namespace

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, to_lower, to_lower);
}

bool is_same_variable(std::string_view a, std::string_view b) {
  const auto fold = [](char c) { return c == '_' ? '-' : to_lower(c); };
  return std::ranges::equal(a, b, {}, fold, fold);
}

std::optional<std::string_view> Headers::get(std::string_view name) const {
  const auto found = std::ranges::find_if(fields_, is_named(name));
  if (found == fields_.end()) return std::nullopt;
  return found->value;
}

size_t Headers::count(std::string_view name) const {
  return static_cast<size_t>(std::ranges::count_if(fields_, is_named(name)));
}

std::vector<std::string_view> Headers::list(std::string_view name) const {
  std::vector<std::string_view> items;
  for (const Field& field : fields_) {
    if (!equal_ignoring_case(field.name, name)) continue;
    for (const std::string_view item : split(field.value, ',')) {
      if (!trim(item).empty()) items.push_back(trim(item));
    }
  }
  return items;
}

bool Headers::lists(std::string_view name, std::string_view item) const {
  return std::ranges::any_of(list(name), [&](auto listed) { return equal_ignoring_case(listed, item); });
}

void Headers::add(std::string name, std::string value) {
  fields_.push_back({.name = std::move(name), .value = std::move(value)});
}

void Headers::set(std::string name, std::string value) {
  std::erase_if(fields_, is_named(name));
  add(std::move(name), std::move(value));
}

void Headers::remove(std::string_view name) {
  std::erase_if(fields_, [name](const Field& field) { return is_same_variable(field.name, name); });
}

std::optional<std::string_view> Request::parameter(std::string_view name) const {
  const auto found = std::ranges::find(query, name, &Field::name);
  if (found == query.end()) return std::nullopt;
  return found->value;
}

void drop_hop_headers(Headers& headers) {
  const auto listed = headers.list("Connection");
  const std::vector<std::string> named{listed.begin(), listed.end()};
  headers.remove_if([&](const Field& field) {
    const auto is_it = [&](std::string_view name) { return is_same_variable(field.name, name); };
    return std::ranges::any_of(kHopHeaders, is_it) || std::ranges::any_of(named, is_it);
  });
}

Result<> check_headers(const Headers& headers) {
  for (const auto& [name, value] : headers) {
    if (name.empty() || !std::ranges::all_of(name, fits_a_token)) {
      return fail(Code::kInvalid, "\"{}\" cannot be the name of a header", printable(name));
    }
    if (!std::ranges::all_of(value, fits_a_value)) {
      return fail(Code::kInvalid, "the header {} cannot hold a control character", name);
    }
  }
  return {};
}

}  // namespace airlock::http
