#include "api/e2b/envd/requests.h"

#include <algorithm>
#include <cctype>
#include <csignal>

#include "api/e2b/envd/limits.h"
#include "base/crypto.h"
#include "base/text.h"
#include "model/checks.h"
#include "model/egress/ascii.h"

namespace airlock::api::e2b::envd {
namespace {

using Type = JsonView::Type;

// A field goes by its name in JSON, or by the one in the schema: watcherId or watcher_id.
JsonView member(JsonView message, std::string_view name) {
  if (const JsonView found = message[name]) return found;
  std::string in_schema;
  for (const unsigned char c : name) {
    if (std::isupper(c) != 0) in_schema += '_';
    in_schema += static_cast<char>(std::tolower(c));
  }
  return message[in_schema];
}

Result<JsonView> typed(JsonView message, std::string_view name, Type type, std::string_view kind) {
  const JsonView value = member(message, name);
  if (value && value.type() != type) return invalid_field(name, fmt::format("must be {}", kind));
  return value;
}

Result<JsonView> object(JsonView message, std::string_view name) {
  return typed(message, name, Type::kObject, "an object");
}

Result<std::string> text(JsonView message, std::string_view name) {
  TRY(const JsonView value, typed(message, name, Type::kString, "a string"));
  return value.text();
}

Result<bool> flag(JsonView message, std::string_view name, bool if_absent = false) {
  TRY(const JsonView value, typed(message, name, Type::kBoolean, "true or false"));
  return value.boolean().value_or(if_absent);
}

// A number may come as a string.
Result<uint32_t> number(JsonView message, std::string_view name, uint32_t most = UINT32_MAX) {
  const JsonView value = member(message, name);
  if (!value) return 0;
  const int64_t whole = (value.string() ? parse_number<int64_t>(value.text()) : value.integer()).value_or(-1);
  TRY(check_range(name, whole, 0, most));
  return static_cast<uint32_t>(whole);
}

// In either alphabet of base64, with or without padding.
Result<std::string> bytes(JsonView message, std::string_view name) {
  TRY(std::string encoded, text(message, name));
  std::ranges::replace(encoded, '-', '+');
  std::ranges::replace(encoded, '_', '/');
  encoded.append((4 - encoded.size() % 4) % 4, '=');
  auto decoded = from_base64(encoded);
  if (!decoded) return invalid_field(name, "must be base64");
  return *std::move(decoded);
}

// Whether it is the first of two fields that is set.
Result<bool> one_of(JsonView message, std::string_view whole, std::string_view first,
                    std::string_view second) {
  const bool has_first{message[first]};
  if (has_first != static_cast<bool>(message[second])) return has_first;
  return invalid_field(whole, fmt::format("must have either {} or {}", first, second));
}

Result<> refuse_other_home(std::string_view path) {
  if (!path.starts_with('~') || path == "~" || path.starts_with("~/")) return {};
  return fail(Code::kInvalid, "a path cannot start at another user's home; name that user instead");
}

}  // namespace

Result<agent::ProcessSpec> read_start(JsonView request) {
  TRY(const JsonView process, object(request, "process"));
  agent::ProcessSpec spec;
  TRY(spec.argv.emplace_back(), text(process, "cmd"));
  if (spec.argv[0].empty()) return invalid_field("cmd", "must not be empty");
  TRY(const JsonView arguments, typed(process, "args", Type::kArray, "an array"));
  for (const JsonView argument : arguments.items()) {
    if (!argument.string()) return invalid_field("args", "must hold only strings");
    spec.argv.push_back(argument.text());
  }
  TRY(const JsonView variables, object(process, "envs"));
  for (const auto& [name, value] : variables.members()) {
    if (!value.string()) return invalid_field("envs", "must hold only strings");
    spec.env.emplace(name, value.text());
  }
  TRY(spec.cwd, text(process, "cwd"));
  TRY(refuse_other_home(spec.cwd));
  TRY(spec.tag, text(request, "tag"));
  TRY(spec.open_input, flag(request, "stdin", /*if_absent=*/true));
  TRY(spec.terminal, read_terminal(request));
  return spec;
}

Result<agent::ProcessSelector> read_selector(JsonView request) {
  TRY(const JsonView process, object(request, "process"));
  TRY(const bool by_pid, one_of(process, "process", "pid", "tag"));
  TRY(const uint32_t pid, number(process, "pid"));
  TRY(std::string tag, text(process, "tag"));
  if (by_pid) return agent::ByPid{pid};
  return agent::ByTag{std::move(tag)};
}

// A client whose own output is no terminal has no size to give.
Result<std::optional<agent::TerminalSize>> read_terminal(JsonView request) {
  TRY(const JsonView terminal, object(request, "pty"));
  if (!terminal) return std::nullopt;
  TRY(const JsonView asked, object(terminal, "size"));
  TRY(const uint32_t columns, number(asked, "cols", UINT16_MAX));
  TRY(const uint32_t rows, number(asked, "rows", UINT16_MAX));
  agent::TerminalSize size;
  if (columns != 0) size.columns = static_cast<uint16_t>(columns);
  if (rows != 0) size.rows = static_cast<uint16_t>(rows);
  return size;
}

Result<Input> read_input(JsonView request) {
  TRY(const JsonView input, object(request, "input"));
  TRY(const bool for_terminal, one_of(input, "input", "pty", "stdin"));
  TRY(std::string data, bytes(input, for_terminal ? "pty" : "stdin"));
  return Input{.for_terminal = for_terminal, .data = std::move(data)};
}

Result<int> read_signal(JsonView request) {
  const JsonView signal = request["signal"];
  if (signal.string() == "SIGNAL_SIGKILL" || signal.integer() == SIGKILL) return SIGKILL;
  if (signal.string() == "SIGNAL_SIGTERM" || signal.integer() == SIGTERM) return SIGTERM;
  return invalid_field("signal", "must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
}

Result<uint32_t> read_depth(JsonView request) {
  TRY(const uint32_t depth, number(request, "depth"));
  return std::max(depth, 1U);
}

Result<std::string> read_watcher_id(JsonView request) { return text(request, "watcherId"); }

Result<agent::Location> locate(std::string_view path, std::string user) {
  TRY(refuse_other_home(path));
  return agent::Location{.path{path.empty() ? "~" : path}, .user = std::move(user), .privileged = true};
}

Result<agent::Location> read_location(JsonView request, std::string_view field, std::string user) {
  TRY(const std::string path, text(request, field));
  return locate(path, std::move(user));
}

Result<WatchRequest> read_watch(JsonView request, std::string user) {
  WatchRequest watch;
  TRY(watch.directory, read_location(request, "path", std::move(user)));
  TRY(watch.recursive, flag(request, "recursive"));
  TRY(watch.with_entries, flag(request, "includeEntry"));
  return watch;
}

Result<agent::Attributes> read_metadata(const http::Headers& headers) {
  constexpr std::string_view kHeaderPrefix = "X-Metadata-";
  agent::Attributes attributes;
  size_t size = 0;
  for (const auto& [name, value] : headers) {
    if (!http::equal_ignoring_case(name.substr(0, kHeaderPrefix.size()), kHeaderPrefix)) continue;
    const std::string key = egress::lowered(name.substr(kHeaderPrefix.size()));
    if (key.empty() || !std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; })) {
      return invalid_field(name, "must have a key, and a value of printable ASCII");
    }
    size += key.size() + value.size();
    attributes.emplace(std::string{kMetadataPrefix} + key, value);
  }
  if (size <= kMostMetadataBytes) return attributes;
  return fail(Code::kTooLarge, "a file's metadata must be at most {} bytes in all", kMostMetadataBytes);
}

std::optional<agent::ReadRange> read_range(std::string_view header, uint64_t size) {
  constexpr std::string_view kUnit = "bytes=";
  if (!header.starts_with(kUnit)) return std::nullopt;
  const auto ends = split(header.substr(kUnit.size()), '-');
  if (ends.size() != 2) return std::nullopt;
  const auto first = parse_number<uint64_t>(ends[0]);
  const auto last = parse_number<uint64_t>(ends[1]);
  if (ends[0].empty() && last) {
    const uint64_t length = std::min(*last, size);
    return agent::ReadRange{.offset = size - length, .length = length};
  }
  if (!first || (!ends[1].empty() && last < first)) return std::nullopt;
  if (*first >= size) return agent::ReadRange{.offset = size, .length = 0};
  return agent::ReadRange{.offset = *first, .length = std::min(last.value_or(size), size - 1) - *first + 1};
}

}  // namespace airlock::api::e2b::envd
