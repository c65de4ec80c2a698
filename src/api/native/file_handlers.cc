// Files in a sandbox.
#include "api/native/call.h"
#include "api/native/errors.h"
#include "api/native/handlers.h"
#include "api/native/listing.h"
#include "api/native/replies.h"
#include "api/native/requests.h"
#include "api/native/unsupported.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

// A sandbox's agent, by value, for work that may outlive its request.
struct Guest {
  explicit Guest(const Call& call)
      : agents{call.services.sessions.agents()}, tenant{call.tenant}, sandbox{call.sandbox} {}

  Task<Result<agent::Client>> connect() const { return agents.connect(tenant, sandbox); }

  session::Agents& agents;
  TenantId tenant;
  SandboxId sandbox;
};

std::string_view type_name(agent::FileType type) {
  switch (type) {
    case agent::FileType::kFile:
      return "file";
    case agent::FileType::kDirectory:
      return "directory";
    case agent::FileType::kSymlink:
      return "symlink";
    case agent::FileType::kOther:
      return "other";
  }
  std::unreachable();
}

Json file_json(const agent::FileInfo& file) {
  return Json::object({{"path", file.path},
                       {"name", file.name},
                       {"file_type", type_name(file.type)},
                       {"size_bytes", file.size},
                       {"mode", file.mode},
                       {"modified_at", format_time(file.modified_at)},
                       {"owner_uid", file.uid},
                       {"owner_gid", file.gid},
                       {"symlink_target", unless_empty(file.link_text)},
                       {"link_count", file.link_count}});
}

// Lets a client tell a missing path from a missing sandbox.
template <typename T>
Result<T> on_path(Result<T> result) {
  if (result || result.error().code != Code::kNotFound) return result;
  return with_detail(Failure{std::move(result).error()}, "resource", "path");
}

agent::Location location_in_body(const Call& call, std::string_view field = "path") {
  return {.path = call.body()[field].text(), .user = call.body()["user"].text()};
}

agent::Location location_in_query(const Call& call) {
  return {.path = *call.text("path"), .user = call.text("user").value_or("")};
}

Task<Result<>> send_file(Call& call, agent::Location location, agent::ReadRange range) {
  call.forget_body();
  CO_TRY(agent::Client client, co_await Guest{call}.connect());
  CO_TRY(agent::FileReader reader, on_path(co_await client.read_file(std::move(location), range)));
  CO_TRY(std::string_view piece, co_await reader.read());  // An early error can still be a proper reply.
  CO_TRY(co_await call.exchange.start_body(200, opaque_headers(), reader.length()));
  while (!piece.empty()) {
    CO_TRY(co_await call.exchange.write(piece));
    CO_TRY(piece, co_await reader.read());
  }
  co_return Result<>{};
}

Task<Result<>> send_entries(Call& call, agent::Client& client, agent::Location location, uint32_t depth) {
  CO_TRY(auto files, on_path(co_await client.list(std::move(location), depth)));
  CO_TRY(Json json, co_await render_listing(call, "entries", std::move(files), file_json));
  co_return co_await call.reply(std::move(json));
}

// Files on their way to a guest, and how far they have come.
struct Writes {
  Guest guest;
  std::vector<FileWrite> files;
  std::string user;
  bool parents = false;
  Budget::Share share;  // Of a large body. It stays with the data, which may outlive the request.
  size_t done = 0;
  bool safe_to_repeat = true;
};

// Gives the number of bytes.
Task<Result<uint64_t>> write_each(Writes& writes) {
  uint64_t bytes = 0;
  for (const FileWrite& file : writes.files) {
    CO_TRY(agent::Client client, co_await writes.guest.connect());
    CO_TRY(agent::FileWriter writer,
           on_path(co_await client.write_file({.path = file.path, .user = writes.user},
                                              {.append = file.append, .parents = writes.parents})));
    CO_TRY(co_await writer.write(file.data));
    if (file.append) writes.safe_to_repeat = false;  // A commit that gets no answer may still have happened.
    CO_TRY(on_path(co_await writer.commit()));
    writes.safe_to_repeat = false;
    ++writes.done;
    bytes += file.data.size();
  }
  co_return bytes;
}

Task<Result<uint64_t>> write_files(Clock& clock, Writes writes) {
  const auto bytes = co_await (writes.share ? with_deadline(clock, kShareTime, "write", write_each(writes))
                                            : write_each(writes));
  if (bytes) co_return bytes;
  Failure failure{bytes.error()};
  if (writes.done > 0) failure = with_detail(failure, "files_written", std::to_string(writes.done));
  if (!writes.safe_to_repeat && is_retryable(failure.error()))
    failure = with_detail(failure, kMayHaveWritten, "true");
  co_return failure;
}

Task<Result<uint64_t>> write_once(Call& call, std::vector<JsonView> entries, size_t most_bytes) {
  CO_TRY(auto files, co_await call.services.compute(call.body_bytes,
                                                    [&] { return read_file_writes(entries, most_bytes); }));
  auto work = write_files(call.services.clock, {.guest = Guest{call},
                                                .files = std::move(files),
                                                .user = call.body()["user"].text(),
                                                .parents = call.body()["parents"].boolean().value_or(false),
                                                .share = call.body_share});
  call.forget_body();
  co_return co_await call.services.sessions.replays().once(call.tenant, call.sandbox, call.idempotency,
                                                           std::move(work));
}

Task<Result<uint64_t>> move_one(Guest guest, agent::Location from, std::string to) {
  CO_TRY(agent::Client client, co_await guest.connect());
  CO_TRY(on_path(co_await client.move(std::move(from), std::move(to), /*parents=*/false)));
  co_return 1;
}

}  // namespace

Task<Result<>> stat_path(Call& call) {
  CO_TRY(agent::Client client, co_await Guest{call}.connect());
  CO_TRY(const agent::FileInfo file, on_path(co_await client.stat(location_in_body(call))));
  co_return co_await call.reply(Json::object({{"entry", file_json(file)}}));
}

Task<Result<>> list_path(Call& call) {
  const auto depth = static_cast<uint32_t>(call.body()["depth"].integer().value_or(1));
  agent::Location location = location_in_body(call);
  call.forget_body();
  CO_TRY(agent::Client client, co_await Guest{call}.connect());
  co_return co_await within_listing_budget(call, send_entries(call, client, std::move(location), depth));
}

Task<Result<>> read_range(Call& call) {
  return send_file(call, location_in_body(call),
                   {.offset = static_cast<uint64_t>(call.body()["offset"].integer().value_or(0)),
                    .length = call.body()["length"].integer()});
}

Task<Result<>> write_inline(Call& call) {
  CO_TRY(const uint64_t bytes, co_await write_once(call, {call.body()}, kMostInlineFileBytes));
  co_return co_await call.reply(Json::object({{"bytes_written", bytes}}));
}

Task<Result<>> write_batch(Call& call) {
  const std::vector<JsonView> entries = call.body()["entries"].items();
  if (entries.empty()) CO_TRY(co_await Guest{call}.connect());  // The sandbox must still be there.
  CO_TRY(co_await write_once(call, entries, kMostBatchBytes));
  co_return co_await call.reply(Json::object({{"files_written", entries.size()}}));
}

Task<Result<>> make_path(Call& call) {
  const bool parents = call.body()["parents"].boolean().value_or(true);
  CO_TRY(agent::Client client, co_await Guest{call}.connect());
  CO_TRY(on_path(
      co_await client.make_directory(location_in_body(call), {.parents = parents, .may_exist = parents})));
  co_return co_await call.reply(ok_json());
}

Task<Result<>> remove_path(Call& call) {
  const bool recursive = call.body()["recursive"].boolean().value_or(false);
  CO_TRY(agent::Client client, co_await Guest{call}.connect());
  CO_TRY(on_path(co_await client.remove(location_in_body(call), recursive)));
  co_return co_await call.reply(ok_json());
}

Task<Result<>> rename_path(Call& call) {
  auto work = move_one(Guest{call}, location_in_body(call, "old_path"), call.body()["new_path"].text());
  CO_TRY(co_await call.services.sessions.replays().once(call.tenant, call.sandbox, call.idempotency,
                                                        std::move(work)));
  co_return co_await call.reply(ok_json());
}

Task<Result<>> download(Call& call) { return send_file(call, location_in_query(call), {}); }

Task<Result<>> upload(Call& call) {
  CO_TRY(refuse_conditional_write(call.headers()));
  agent::WriteOptions options{.parents = call.text("parents") == "true"};
  CO_TRY(options.mode, read_mode(call.text("mode"), "mode"));
  CO_TRY(agent::Client client, co_await Guest{call}.connect());
  CO_TRY(agent::FileWriter writer, on_path(co_await client.write_file(location_in_query(call), options)));
  uint64_t bytes = 0;
  while (true) {
    const auto piece = co_await call.exchange.read_piece();
    if (!piece) co_return broken_body(piece.error());
    if (piece->empty()) break;
    CO_TRY(co_await writer.write(*piece));
    bytes += piece->size();
  }
  CO_TRY(on_path(co_await writer.commit()));
  co_return co_await call.reply(Json::object({{"bytes_written", bytes}}));
}

}  // namespace airlock::api::native
