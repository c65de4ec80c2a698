#include "store/columns.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "base/text.h"

namespace airlock::store {
namespace {

void append(Blob& blob, std::string_view text) {
  std::ranges::remove_copy(text, std::back_inserter(blob.bytes), '\0');
  blob.bytes.push_back('\0');
}

std::string text_of(Time time) { return std::to_string(Value{time}.integer()); }

Result<Time> parse_stored_time(const std::string& word) {
  TRY(const int64_t number, decode(word, parse_number<int64_t>));
  return Value{number}.time();
}

}  // namespace

Blob pack(const std::vector<std::string>& strings) {
  Blob blob;
  for (const std::string& text : strings) append(blob, text);
  return blob;
}

Blob pack(const Environment& env) {
  Blob blob;
  for (const auto& [key, value] : env) {
    append(blob, key);
    append(blob, value);
  }
  return blob;
}

std::vector<std::string> unpack(const Value& column) {
  const std::string bytes = column.text();
  if (bytes.empty()) return {};
  const auto pieces = split(bytes, '\0');
  return {pieces.begin(), pieces.end() - 1};
}

Environment unpack_environment(const Value& column) {
  const auto strings = unpack(column);
  Environment env;
  for (size_t i = 0; i + 1 < strings.size(); i += 2) env.emplace(strings[i], strings[i + 1]);
  return env;
}

// Six numbers, of which -1 is none; and then the source, time and action of each stage.
Blob pack(const Lifecycle& lifecycle) {
  const IdlePolicy& idle = lifecycle.idle;
  Blob blob;
  for (const int64_t number :
       {int64_t{idle.wake_on_access}, int64_t{idle.wake_on_command},
        idle.most_guest_extension.value_or(-1ns).count(), lifecycle.max_lifetime.count(),
        lifecycle.checkpoints.every.count(), lifecycle.checkpoints.keep}) {
    append(blob, std::to_string(number));
  }
  for (const IdleStage& stage : idle.stages) {
    append(blob, name_of(stage.source));
    append(blob, std::to_string(stage.after.count()));
    append(blob, name_of(stage.action));
  }
  return blob;
}

Result<Lifecycle> unpack_lifecycle(const Value& column) {
  if (column.is_null()) return Lifecycle{};
  const auto words = unpack(column);
  std::array<int64_t, 6> numbers{};
  if (words.size() < numbers.size() || (words.size() - numbers.size()) % 3 != 0) {
    return fail(Code::kInternal, "database: cannot make sense of a lifecycle");
  }
  for (size_t i = 0; i < numbers.size(); ++i) {
    TRY(numbers[i], decode(words[i], parse_number<int64_t>));
  }
  Lifecycle lifecycle{.idle = {.wake_on_access = numbers[0] != 0, .wake_on_command = numbers[1] != 0},
                      .max_lifetime = Duration{numbers[3]},
                      .checkpoints = {.every = Duration{numbers[4]}, .keep = numbers[5]}};
  if (numbers[2] >= 0) lifecycle.idle.most_guest_extension = Duration{numbers[2]};
  for (size_t i = numbers.size(); i < words.size(); i += 3) {
    TRY(const IdleSource source, decode(words[i], parse_idle_source));
    TRY(const int64_t after, decode(words[i + 1], parse_number<int64_t>));
    TRY(const IdleAction action, decode(words[i + 2], parse_idle_action));
    lifecycle.idle.stages.push_back({source, Duration{after}, action});
  }
  return lifecycle;
}

Blob pack(const Expiry& expiry) {
  return pack(std::vector{std::string{name_of(expiry.action)}, std::to_string(expiry.after.count()),
                          text_of(expiry.since), std::to_string(expiry.after_wake.count())});
}

Result<std::optional<Expiry>> unpack_expiry(const Value& column) {
  if (column.is_null()) return std::nullopt;
  const auto words = unpack(column);
  if (words.size() != 4) return fail(Code::kInternal, "database: cannot make sense of an expiry");
  TRY(const IdleAction action, decode(words[0], parse_idle_action));
  TRY(const int64_t after, decode(words[1], parse_number<int64_t>));
  TRY(const Time since, parse_stored_time(words[2]));
  TRY(const int64_t after_wake, decode(words[3], parse_number<int64_t>));
  return Expiry{action, Duration{after}, since, Duration{after_wake}};
}

// The visibility of other ports, the masked host, and the TLS ports with a space before each; and then five
// words for each port that is listed.
Blob pack(const Ingress& ingress) {
  std::string tls_ports;
  for (const uint16_t port : ingress.tls_ports) tls_ports += fmt::format(" {}", port);
  std::vector words{std::string{name_of(ingress.otherwise)}, ingress.masked_host, tls_ports};
  for (const auto& [port, exposure] : ingress.ports) {
    words.insert(words.end(),
                 {std::to_string(port), std::string{name_of(exposure.visibility)}, exposure.protocol,
                  text_of(exposure.created_at), text_of(exposure.updated_at)});
  }
  return pack(words);
}

Result<Ingress> unpack_ingress(const Value& column) {
  if (column.is_null()) return Ingress{};
  const auto words = unpack(column);
  if (words.size() % 5 != 3) return fail(Code::kInternal, "database: cannot make sense of a sandbox's ports");
  Ingress ingress{.masked_host = words[1]};
  TRY(ingress.otherwise, decode(words[0], parse_visibility));
  for (const std::string_view word : split(words[2], ' ')) {
    if (word.empty()) continue;
    TRY(const uint16_t port, decode(word, parse_number<uint16_t>));
    ingress.tls_ports.insert(port);
  }
  for (size_t i = 3; i < words.size(); i += 5) {
    TRY(const uint16_t port, decode(words[i], parse_number<uint16_t>));
    Exposure& exposure = ingress.ports[port];
    TRY(exposure.visibility, decode(words[i + 1], parse_visibility));
    exposure.protocol = words[i + 2];
    TRY(exposure.created_at, parse_stored_time(words[i + 3]));
    TRY(exposure.updated_at, parse_stored_time(words[i + 4]));
  }
  return ingress;
}

std::string marks(size_t count) {
  std::string text = "?";
  while (--count > 0) text += ", ?";
  return text;
}

Result<Position> Position::from(std::string_view list, const PageRequest& page) {
  if (!page.cursor) return Position{};
  TRY(const std::string text, parse_cursor(list, *page.cursor));
  const auto parts = split(text, ' ');
  const auto time = parts.size() == 2 ? parse_number<int64_t>(parts[0]) : std::nullopt;
  if (!time) return invalid_cursor();
  return Position{.created_at = Value{*time}.time(), .id = std::string{parts[1]}};
}

std::string Position::to_cursor(std::string_view list) const {
  return make_cursor(list, fmt::format("{} {}", Value{created_at}.integer(), id));
}

}  // namespace airlock::store
