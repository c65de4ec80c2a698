// GET /files.
#include "api/e2b/envd/handlers.h"
#include "api/e2b/envd/replies.h"
#include "api/e2b/envd/requests.h"
#include "api/e2b/wire.h"

namespace airlock::api::e2b::envd {
namespace {

// Nothing for all but a regular file or a link to one.
Task<Result<std::optional<uint64_t>>> size_of(agent::Client& client, agent::Location location) {
  CO_TRY(agent::FileInfo file, co_await client.stat(location));
  if (file.target) {
    location.path = file.target->path;
    CO_TRY(file, co_await client.stat(std::move(location)));
  }
  co_return file.type == agent::FileType::kFile ? std::optional{file.size} : std::nullopt;
}

Task<Result<>> refuse_range(Call& call, uint64_t size) {
  http::Response response = error_response(416, "the range begins past the end of the file");
  response.headers.add("Content-Range", fmt::format("bytes */{}", size));
  return call.exchange.reply(std::move(response));
}

}  // namespace

Task<Result<>> download(Call& call, agent::Client client) {
  const http::Request& request = call.exchange.request();
  CO_TRY(const agent::Location location, locate(request.parameter("path").value_or(""), call.options.user));

  // No reply carries a validator, so no If-Range can match. The files of /proc all claim to be empty.
  std::optional<agent::ReadRange> range;
  if (const auto asked = request.headers.get("Range"); asked && !request.headers.get("If-Range")) {
    CO_TRY(const auto size, co_await size_of(client, location));
    if (size > 0U) range = read_range(*asked, *size);
    if (range && range->length == 0U) co_return co_await refuse_range(call, *size);
  }

  CO_TRY(agent::FileReader reader, co_await client.read_file(location, range.value_or(agent::ReadRange{})));
  CO_TRY(std::string_view piece, co_await reader.read());  // An early error can still be a proper reply.
  const agent::FileInfo& file = reader.info();
  http::Headers headers{{"Content-Type", std::string{media_type_of(file.name)}},
                        {"Content-Disposition", disposition_of(file.name)},
                        {"Accept-Ranges", "bytes"}};
  if (range) {
    if (reader.length().value_or(0) == 0) co_return co_await refuse_range(call, file.size);
    headers.add("Content-Range", fmt::format("bytes {}-{}/{}", range->offset,
                                             range->offset + *reader.length() - 1, file.size));
  }
  CO_TRY(co_await call.exchange.start_body(range ? 206 : 200, std::move(headers), reader.length()));
  while (!piece.empty()) {
    CO_TRY(co_await call.exchange.write(piece));
    CO_TRY(piece, co_await reader.read());
  }
  co_return Result<>{};
}

}  // namespace airlock::api::e2b::envd
