// Builds, their logs, and the uploads that they are given.
#include <limits>

#include "api/native/call.h"
#include "api/native/errors.h"
#include "api/native/handlers.h"
#include "api/native/recipe_json.h"
#include "api/native/replies.h"
#include "api/native/unsupported.h"
#include "control/templates/builds.h"
#include "control/templates/uploads.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

using Progress = control::Builds::Progress;

constexpr size_t kTypicalJsonBytes = 512;  // Of a build, or of a line.
constexpr size_t kLinesAtOnce = 100;
constexpr Duration kLinePatience = 1min;
constexpr size_t kPastEveryLine = std::numeric_limits<int32_t>::max();

control::Builds& builds(Call& call) { return call.services.control.builds(); }
control::Uploads& uploads(Call& call) { return call.services.control.uploads(); }
std::string upload_key(const Call& call) { return std::string{call.match.parameter("key")}; }

Result<BuildId> build_id(const Call& call) {
  return read_id<BuildId>("build_id", call.match.parameter("build_id"));
}

Json build_json(const Build& build) {
  const auto& failure = build.failure;
  const Json error =
      failure ? Json::object({{"message", failure->message}, {"step", unless_empty(failure->step)}}) : Json{};
  return Json::object({{"id", build.id.text()},
                       {"name", unless_empty(build.target.name)},
                       {"tags", Json::array_of(build.target.tags)},
                       {"resources", resources_json(build.target.resources)},
                       {"state", name_of(build.state)},
                       {"digest", build.release},
                       {"error", error},
                       {"created_at", format_time(build.created_at)},
                       {"ended_at", optional_time(build.ended_at)}});
}

std::string_view level_name(BuildLine::Level level) {
  switch (level) {
    case BuildLine::Level::kInfo:
      return "info";
    case BuildLine::Level::kOutput:
      return "output";
    case BuildLine::Level::kWarning:
      return "warning";
    case BuildLine::Level::kError:
      return "error";
  }
  std::unreachable();
}

Json build_line_json(uint64_t seq, const BuildLine& line) {
  return Json::object({{"seq", seq},
                       {"time", format_time(line.time)},
                       {"level", level_name(line.level)},
                       {"step", unless_empty(line.step)},
                       {"text", line.text}});
}

Task<Result<Build>> submit_request(Call& call, BuildRequest request) {
  if (auto* const named = std::get_if<NamedBuild>(&request))
    return builds(call).submit(call.tenant, std::move(named->target), std::move(named->recipe));
  if (auto* const first_use = std::get_if<ImageBuild>(&request))
    return builds(call).submit_image(call.tenant, std::move(first_use->image), first_use->pull);
  return builds(call).submit_built_in(call.tenant, std::get<BuiltInBuild>(request).name);
}

Task<Result<Progress>> await_lines(Call& call, BuildId id, size_t after, Duration patience) {
  return first_of(call.services.fail_at_stop<Progress>(),
                  builds(call).read_log(call.tenant, id, after, kLinesAtOnce, patience));
}

// The build exists, so no error may hide its id from the client.
Task<Result<>> reply_after_wait(Call& call, Build build) {
  const std::chrono::seconds wait{call.integer("wait").value_or(0)};
  if (!build.finished() && wait > 0s) {
    if (auto progress = co_await await_lines(call, build.id, kPastEveryLine, wait)) build = progress->build;
  }
  co_return co_await call.reply(build_json(build));
}

Task<Result<>> follow_log(Call& call, BuildId id, size_t seq) {
  CO_TRY(co_await call.exchange.start_events(call.route.status, {}));
  for (;;) {
    const auto progress = co_await await_lines(call, id, seq, kLinePatience);
    if (!progress) co_return co_await call.exchange.send_event(error_event(progress.error()));
    for (const BuildLine& line : progress->lines) {
      ++seq;
      CO_TRY(co_await call.exchange.send_event(
          {.name = "line", .data = build_line_json(seq, line).text(), .id = std::to_string(seq)}));
    }
    if (progress->lines.empty() && progress->build.finished())
      co_return co_await call.exchange.send_event(
          {.name = "end", .data = build_json(progress->build).text()});
  }
}

Json lines_json(size_t seq, const std::vector<BuildLine>& lines, size_t page_size) {
  Json data = Json::array();
  for (const BuildLine& line : lines) data.push(build_line_json(++seq, line));
  return Json::object(
      {{"data", data}, {"next_cursor", lines.size() < page_size ? Json{} : std::to_string(seq)}});
}

Task<Result<std::string_view>> next_piece(Call& call, uint64_t& bytes) {
  const auto piece = co_await call.exchange.read_piece();
  if (!piece) co_return broken_body(piece.error());
  bytes += piece->size();
  co_return piece;
}

}  // namespace

Task<Result<>> create_build(Call& call) {
  CO_TRY(refuse_headers(call.headers(), {kIdempotencyKey}));
  CO_TRY(BuildRequest request, co_await call.read_body(read_build_request));
  call.forget_body();
  CO_TRY(Build build, co_await submit_request(call, std::move(request)));
  co_return co_await reply_after_wait(call, std::move(build));
}

Task<Result<>> list_builds(Call& call) {
  CO_TRY(const auto page, co_await builds(call).list(call.tenant, call.text("name"), call.page()));
  co_return co_await reply_with_page(call, page, kTypicalJsonBytes, build_json);
}

Task<Result<>> get_build(Call& call) {
  CO_TRY(const BuildId id, build_id(call));
  CO_TRY(Build build, co_await builds(call).get(call.tenant, id));
  co_return co_await reply_after_wait(call, std::move(build));
}

Task<Result<>> cancel_build(Call& call) {
  CO_TRY(const BuildId id, build_id(call));
  CO_TRY(const Build build, co_await builds(call).cancel(call.tenant, id));
  co_return co_await call.reply(build_json(build));
}

Task<Result<>> read_build_log(Call& call) {
  CO_TRY(const BuildId id, build_id(call));
  const size_t after = std::min<uint64_t>(call.log_position(), kPastEveryLine);
  if (call.wants_events()) {
    CO_TRY(co_await builds(call).get(call.tenant, id));  // While an error can still be a proper reply.
    co_return co_await follow_log(call, id, after);
  }
  CO_TRY(const size_t size, page_size(call.page()));
  CO_TRY(const Progress progress, co_await builds(call).read_log(call.tenant, id, after, size, 0s));
  Json json = co_await call.services.compute(progress.lines.size() * kTypicalJsonBytes,
                                             [&] { return lines_json(after, progress.lines, size); });
  co_return co_await call.reply(std::move(json));
}

Task<Result<>> put_upload(Call& call) {
  CO_TRY(refuse_conditional_write(call.headers()));
  uint64_t bytes = 0;
  CO_TRY(co_await uploads(call).put(call.tenant, upload_key(call), [&] { return next_piece(call, bytes); }));
  co_return co_await call.reply(Json::object({{"bytes_written", bytes}}));
}

Task<Result<>> get_upload(Call& call) {
  CO_TRY(const control::ByteSource source, co_await uploads(call).open(call.tenant, upload_key(call)));
  CO_TRY(co_await call.exchange.start_body(call.route.status, opaque_headers(), std::nullopt));
  for (;;) {
    CO_TRY(const std::string_view piece, co_await source());
    if (piece.empty()) co_return Result<>{};
    CO_TRY(co_await call.exchange.write(piece));
  }
}

}  // namespace airlock::api::native
