// The service filesystem.Filesystem.
#include "api/e2b/envd/handlers.h"
#include "api/e2b/envd/replies.h"
#include "api/e2b/envd/requests.h"

namespace airlock::api::e2b::envd {
namespace {

using agent::FileEvent;

Result<agent::Location> location_in(const Call& call, std::string_view field = "path") {
  return read_location(call.message.root(), field, call.options.user);
}

Task<Result<>> reply_with_entry(Call& call, const agent::FileInfo& file) {
  return call.reply(Json::object({{"entry", entry_json(file)}}));
}

Task<Result<>> send_entries(Call& call, agent::Client& client, agent::Location directory, uint32_t depth) {
  CO_TRY(auto files, co_await client.list(std::move(directory), depth));
  co_return co_await call.reply_with_list("entries", std::move(files), entry_json);
}

// With the file as it is now, if the watch asks for that and the file is still there.
Task<Result<Json>> describe(agent::Client& client, const WatchRequest& watch, FileEvent event) {
  if (!watch.with_entries || event.kind == FileEvent::Kind::kRemoved ||
      event.kind == FileEvent::Kind::kRenamed) {
    co_return change_json(event, std::nullopt);
  }
  agent::Location file = watch.directory;
  file.path += "/" + event.name;
  auto entry = co_await client.stat(std::move(file));
  if (!entry && !client.usable()) co_return Failure{entry.error()};
  co_return change_json(event, entry ? std::optional{*entry} : std::nullopt);
}

// An event leaves the queue only with a reply that holds it. What does not fit is left for the next poll.
Task<Result<>> send_events(Call& call, agent::Client& client, Watcher& watcher) {
  const Mutex::Lock turn = co_await watcher.begin_poll();
  CO_TRY(co_await client.hello());  // Gives the events of the client's last call the time to arrive.
  const size_t queued = watcher.queue().size();
  if (queued == 0) CO_TRY(watcher.health());
  Json events = Json::array();
  size_t count = 0;
  for (; count < queued && events.text().size() < kMostListingBytes; ++count) {
    CO_TRY(const Json event, co_await describe(client, watcher.request(), watcher.queue()[count]));
    events.push(event);
  }
  CO_TRY(co_await call.reply(Json::object({{"events", events}})));
  watcher.take(count);
  co_return Result<>{};
}

}  // namespace

Task<Result<>> stat_path(Call& call, agent::Client client) {
  CO_TRY(agent::Location location, location_in(call));
  CO_TRY(const agent::FileInfo file, co_await client.stat(std::move(location)));
  co_return co_await reply_with_entry(call, file);
}

Task<Result<>> make_directory(Call& call, agent::Client client) {
  CO_TRY(agent::Location location, location_in(call));
  CO_TRY(const agent::FileInfo made, co_await client.make_directory(std::move(location), {.parents = true}));
  co_return co_await reply_with_entry(call, made);
}

Task<Result<>> move_path(Call& call, agent::Client client) {
  CO_TRY(agent::Location from, location_in(call, "source"));
  CO_TRY(agent::Location to, location_in(call, "destination"));
  CO_TRY(const agent::FileInfo moved,
         co_await client.move(std::move(from), std::move(to.path), /*parents=*/true));
  co_return co_await reply_with_entry(call, moved);
}

// Elsewhere an empty path is the home directory. Here it is likelier to be a variable that was never set.
Task<Result<>> remove_path(Call& call, agent::Client client) {
  CO_TRY(agent::Location location, location_in(call));
  if (call.message.root()["path"].text().empty()) co_return invalid_field("path", "must not be empty");
  const Result<> removed = co_await client.remove(std::move(location), /*recursive=*/true);
  if (!removed && removed.error().code != Code::kNotFound) co_return removed;
  co_return co_await call.reply(Json::object());
}

Task<Result<>> list_directory(Call& call, agent::Client client) {
  CO_TRY(agent::Location directory, location_in(call));
  CO_TRY(const uint32_t depth, read_depth(call.message.root()));
  co_return co_await call.within_listing_budget(send_entries(call, client, std::move(directory), depth));
}

// The removal of the directory itself is the last event.
Task<Result<>> watch_directory(Call& call, agent::Client client) {
  CO_TRY(const WatchRequest request, read_watch(call.message.root(), call.options.user));
  CO_TRY(agent::FileWatch watch, co_await client.watch(request.directory, request.recursive));
  if (request.with_entries) {
    CO_TRY(client, co_await call.connect());
  }
  CO_TRY(co_await call.send(Json::object({{"start", Json::object()}})));
  for (bool gone = false; !gone;) {
    const auto event = co_await call.wait_for_next(watch, Json::object({{"keepalive", Json::object()}}));
    gone = !event && event.error().code == Code::kNotFound;
    if (!event && !gone) co_return Failure{event.error()};
    if (event && event->kind == FileEvent::Kind::kOverflowed) co_return events_lost();
    const FileEvent removal{.kind = FileEvent::Kind::kRemoved};
    CO_TRY(const Json change, co_await describe(client, request, event.value_or(removal)));
    CO_TRY(co_await call.send(Json::object({{"filesystem", change}})));
  }
  co_return Result<>{};
}

Task<Result<>> create_watcher(Call& call, agent::Client /*client*/) {
  CO_TRY(WatchRequest request, read_watch(call.message.root(), call.options.user));
  CO_TRY(const std::string id, co_await call.services.watchers.create(call.sandbox, std::move(request)));
  co_return co_await call.reply(Json::object({{"watcherId", id}}));
}

Task<Result<>> poll_watcher(Call& call, agent::Client client) {
  CO_TRY(const std::string id, read_watcher_id(call.message.root()));
  CO_TRY(const auto watcher, call.services.watchers.find(call.sandbox_id(), id));
  co_return co_await call.within_listing_budget(send_events(call, client, *watcher));
}

Task<Result<>> remove_watcher(Call& call, agent::Client /*client*/) {
  CO_TRY(const std::string id, read_watcher_id(call.message.root()));
  CO_TRY(call.services.watchers.remove(call.sandbox_id(), id));
  co_return co_await call.reply(Json::object());
}

}  // namespace airlock::api::e2b::envd
