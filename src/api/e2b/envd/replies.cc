#include "api/e2b/envd/replies.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <span>

#include "api/e2b/envd/requests.h"
#include "http/url.h"
#include "model/time_text.h"

namespace airlock::api::e2b::envd {
namespace {

using agent::FileType;
using Source = agent::Output::Source;

Json event(std::string_view kind, const Json& content) {
  return Json::object({{"event", Json::object({{kind, content}})}});
}

std::string_view name_of(FileType type) {
  if (type == FileType::kFile) return "FILE_TYPE_FILE";
  return type == FileType::kDirectory ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_UNSPECIFIED";
}

std::string_view name_of(agent::FileEvent::Kind kind) {
  using enum agent::FileEvent::Kind;
  switch (kind) {
    case kCreated:
      return "EVENT_TYPE_CREATE";
    case kModified:
      return "EVENT_TYPE_WRITE";
    case kRemoved:
      return "EVENT_TYPE_REMOVE";
    case kRenamed:
      return "EVENT_TYPE_RENAME";
    case kAttributes:
      return "EVENT_TYPE_CHMOD";
    case kOverflowed:
      break;
  }
  return "EVENT_TYPE_UNSPECIFIED";
}

std::string permissions_of(const agent::FileInfo& file) {
  std::string letters = "-rwxrwxrwx";
  if (file.type == FileType::kDirectory) letters[0] = 'd';
  if (file.type == FileType::kSymlink) letters[0] = 'L';
  for (size_t bit = 0; bit < 9; ++bit) {
    if ((file.mode >> bit & 1) == 0) letters[9 - bit] = '-';
  }
  return letters;
}

void add_metadata(Json& entry, const agent::Attributes& attributes) {
  std::optional<Json> metadata;
  for (const auto& [name, value] : attributes) {
    if (!name.starts_with(kMetadataPrefix)) continue;
    if (!metadata) metadata = Json::object();
    metadata->add(std::string_view{name}.substr(kMetadataPrefix.size()), value);
  }
  if (metadata) entry.add("metadata", *metadata);
}

}  // namespace

Json start_event(uint32_t pid) { return event("start", Json::object({{"pid", pid}})); }

Json data_event(Source source, std::string_view data) {
  const std::string_view name = source == Source::kStdout   ? "stdout"
                                : source == Source::kStderr ? "stderr"
                                                            : "pty";
  return event("data", Json::object({{name, Json::base64(data)}}));
}

Json end_event(const agent::Exit& exit) {
  const bool exited = exit.signal == 0;
  const std::string status = status_of(exit);
  Json end = Json::object({{"exitCode", exited ? exit.code : -1}, {"exited", exited}, {"status", status}});
  if (exit.code != 0) end.add("error", status);
  return event("end", end);
}

Json keepalive_event() { return event("keepalive", Json::object()); }

Json gap_event(uint64_t bytes, bool on_terminal) {
  return data_event(on_terminal ? Source::kTerminal : Source::kStderr,
                    fmt::format("{1}[airlock: {0} bytes of output were dropped before they were read]{1}",
                                bytes, on_terminal ? "\r\n" : "\n"));
}

std::string status_of(const agent::Exit& exit) {
  if (exit.signal == 0) return fmt::format("exit status {}", exit.code);
  const char* const known = ::sigdescr_np(exit.signal);
  std::string words = known != nullptr ? known : fmt::format("signal {}", exit.signal);
  words[0] = static_cast<char>(std::tolower(words[0]));
  return "signal: " + words;
}

Json process_json(const agent::ProcessInfo& process) {
  const agent::ProcessSpec& spec = process.spec;
  Json variables = Json::object();
  for (const auto& [name, value] : spec.env) variables.add(name, value);
  const Json config = Json::object({{"cmd", spec.argv.front()},
                                    {"args", Json::array_of(std::span{spec.argv}.subspan(1))},
                                    {"envs", variables},
                                    {"cwd", spec.cwd}});
  Json json = Json::object({{"config", config}, {"pid", process.pid}});
  if (!spec.tag.empty()) json.add("tag", spec.tag);
  return json;
}

// The type and the mode of a link are those of its target.
Json entry_json(const agent::FileInfo& file) {
  Json entry = Json::object({{"name", file.name},
                             {"type", name_of(file.target ? file.target->type : file.type)},
                             {"path", file.path},
                             {"size", std::to_string(file.size)},
                             {"mode", (file.target ? file.target->mode : file.mode) & 0777},
                             {"permissions", permissions_of(file)},
                             {"owner", file.owner},
                             {"group", file.group},
                             {"modifiedTime", format_time(file.modified_at)}});
  if (file.type == FileType::kSymlink) {
    entry.add("symlinkTarget", file.target ? file.target->path : file.link_text).add("isSymlink", true);
  }
  add_metadata(entry, file.attributes);
  return entry;
}

Json uploaded_json(const agent::FileInfo& file) {
  Json entry = Json::object({{"name", file.name}, {"path", file.path}, {"type", "file"}});
  add_metadata(entry, file.attributes);
  return entry;
}

Json change_json(const agent::FileEvent& event, const std::optional<agent::FileInfo>& entry) {
  Json change =
      Json::object({{"name", event.name.empty() ? "." : event.name}, {"type", name_of(event.kind)}});
  if (entry) change.add("entry", entry_json(*entry));
  return change;
}

// Scripts and style sheets are left out, so that no page can load a guest's as this origin's own.
std::string_view media_type_of(std::string_view name) {
  static constexpr auto kTypes = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"csv", "text/csv; charset=utf-8"},
      {"gif", "image/gif"},
      {"html", "text/html; charset=utf-8"},
      {"jpeg", "image/jpeg"},
      {"jpg", "image/jpeg"},
      {"json", "application/json"},
      {"log", "text/plain; charset=utf-8"},
      {"md", "text/plain; charset=utf-8"},
      {"mp3", "audio/mpeg"},
      {"mp4", "video/mp4"},
      {"pdf", "application/pdf"},
      {"png", "image/png"},
      {"svg", "image/svg+xml"},
      {"txt", "text/plain; charset=utf-8"},
      {"wav", "audio/wav"},
      {"webm", "video/webm"},
      {"webp", "image/webp"},
  });
  const std::string_view extension = name.contains('.') ? name.substr(name.rfind('.') + 1) : "";
  for (const auto& [known, type] : kTypes) {
    if (http::equal_ignoring_case(known, extension)) return type;
  }
  return "application/octet-stream";
}

std::string disposition_of(std::string_view name) {
  const std::string escaped = http::escape(name);
  return escaped == name ? fmt::format("inline; filename=\"{}\"", name)
                         : fmt::format("inline; filename*=UTF-8''{}", escaped);
}

}  // namespace airlock::api::e2b::envd
