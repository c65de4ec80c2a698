#include "cli/client/guest_files.h"

#include "base/crypto.h"
#include "base/text.h"
#include "cli/client/rate_limit.h"
#include "cli/client/sandboxes.h"
#include "http/events.h"

namespace airlock::cli {
namespace {

constexpr int kMostLinks = 40;
constexpr size_t kComplaintLimit = 200;

GuestEntry entry_of(const json::value& info) {
  return {.path = text_of(field(info, "path")),
          .name = text_of(field(info, "name")),
          .type = text_of(field(info, "file_type")),
          .mode = parse_number<mode_t>(text_of(field(info, "mode"))).value_or(0600),
          .link_text = text_of(field(info, "symlink_target"))};
}

}  // namespace

std::string name_to_copy(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name == "." || name == ".." || path == "~" ? "" : std::string{name};
}

GuestFiles::GuestFiles(ApiClient& api, std::string_view sandbox_id, std::optional<std::string> user)
    : api_{api}, sandbox_path_{sandbox_path(sandbox_id)}, user_{std::move(user)} {}

Task<Result<json::value>> GuestFiles::call(std::string_view verb, std::string path) {
  json::object body;
  body["path"] = path;
  if (user_) body["user"] = *user_;
  return api_.call("POST", fmt::format("{}/files:{}", sandbox_path_, verb), std::move(body));
}

std::string GuestFiles::raw_target(std::vector<http::Field> query) const {
  if (user_) query.push_back({.name = "user", .value = *user_});
  return sandbox_path_ + "/files" + http::format_query(query);
}

Task<Result<GuestEntry>> GuestFiles::stat(std::string path) {
  for (int links = 0; links < kMostLinks; ++links) {
    CO_TRY(const json::value reply, co_await call("stat", path));
    GuestEntry entry = entry_of(field(reply, "entry"));
    if (entry.type != "symlink") co_return entry;
    path = Path{entry.path}.parent_path() / entry.link_text;
  }
  co_return fail(Code::kInvalid, "{}: too many symbolic links", path);
}

Task<Result<std::vector<GuestEntry>>> GuestFiles::list(std::string path) {
  CO_TRY(const json::value reply, co_await call("list", std::move(path)));
  std::vector<GuestEntry> entries;
  for (const json::value& info : items_of(field(reply, "entries"))) entries.push_back(entry_of(info));
  co_return entries;
}

Task<Result<>> GuestFiles::make_directory(std::string path) {
  CO_TRY(co_await call("mkdir", std::move(path)));
  co_return Result<>{};
}

Task<Result<http::Client>> GuestFiles::read(std::string path) {
  return api_.open("GET", raw_target({{"path", std::move(path)}}));
}

Task<Result<>> GuestFiles::write(std::string path, std::optional<mode_t> mode, std::optional<uint64_t> length,
                                 http::Client::Source source) {
  std::vector<http::Field> query{{"path", std::move(path)}, {"parents", "true"}};
  if (mode) query.push_back({.name = "mode", .value = fmt::format("{:03o}", *mode)});
  return upload_within_rate(api_, raw_target(std::move(query)), length, std::move(source));
}

Task<Result<>> GuestFiles::run(Words command) {
  json::object body;
  body["command"] = json::array(command.begin(), command.end());
  body["timeout"] = "10m";
  if (user_) body["user"] = *user_;
  CO_TRY(auto client,
         co_await api_.open("POST", sandbox_path_ + "/commands", std::move(body), "text/event-stream"));

  std::string complaint;
  for (http::EventParser parser{4 * kMiB};;) {
    CO_TRY(const std::string_view piece, co_await client.read_piece());
    if (piece.empty()) break;
    CO_TRY(const auto events, parser.feed(piece));
    for (const http::Event& event : events) {
      CO_TRY(const json::value frame, parse_json(event.data));
      if (event.name == "process_exited" && field(frame, "exit_code") == 0) co_return Result<>{};
      if (event.name == "stderr") complaint += from_base64(text_of(field(frame, "data_base64"))).value_or("");
      if (event.name == "error") complaint += text_of(field(frame, "message"));
      complaint.resize(std::min(complaint.size(), kComplaintLimit));
    }
  }
  co_return fail(Code::kInternal, "{} failed in the sandbox: {}", command.front(), trim(complaint));
}

}  // namespace airlock::cli
