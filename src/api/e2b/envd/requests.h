// What clients ask of envd, read from protobuf's JSON. An absent field has its zero value, and an unknown one
// is ignored.
#pragma once

#include <optional>
#include <string>

#include "api/json.h"
#include "http/message.h"
#include "session/attachment.h"

namespace airlock::api::e2b::envd {

// The guest's extended attributes under this prefix are a file's metadata.
inline constexpr std::string_view kMetadataPrefix = "e2b.";

// Of Start. Leaves the id, the user and the timeout to the caller.
Result<agent::ProcessSpec> read_start(JsonView request);

// Each reads one field, which several requests have: `process`, `pty`, `input`, `signal` and `depth`.
Result<agent::ProcessSelector> read_selector(JsonView request);
Result<std::optional<agent::TerminalSize>> read_terminal(JsonView request);
struct Input {
  bool for_terminal = false;
  std::string data;
};
Result<Input> read_input(JsonView request);
Result<int> read_signal(JsonView request);
Result<uint32_t> read_depth(JsonView request);

Result<std::string> read_watcher_id(JsonView request);

// A file call has root's rights. Its user decides where a relative path starts, and who owns what is made.
Result<agent::Location> locate(std::string_view path, std::string user);
Result<agent::Location> read_location(JsonView request, std::string_view field, std::string user);

struct WatchRequest {
  agent::Location directory;
  bool recursive = false;
  bool with_entries = false;
};
Result<WatchRequest> read_watch(JsonView request, std::string user);

// From an upload's X-Metadata-* headers.
Result<agent::Attributes> read_metadata(const http::Headers& headers);

// The bytes of a file of `size` that a Range header asks for; none if they lie past its end. Nothing for a
// header that is to be ignored: a malformed one, or one with several ranges.
std::optional<agent::ReadRange> read_range(std::string_view header, uint64_t size);

}  // namespace airlock::api::e2b::envd
