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
