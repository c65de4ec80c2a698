#include "api/e2b/envd/routes.h"

#include <algorithm>
#include <array>

#include "api/e2b/wire.h"

namespace airlock::api::e2b::envd {
namespace {

using enum Route::Kind;

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/process.Process/Start", kReplyStream, start_process, Use::kCommand,
     /*keeps_own_deadline=*/true},
    {"POST", "/process.Process/Connect", kReplyStream, connect_to_process, Use::kCommand},
    {"POST", "/process.Process/List", kUnary, list_processes},
    {"POST", "/process.Process/Update", kUnary, resize_terminal},
    {"POST", "/process.Process/SendInput", kUnary, send_input, Use::kCommand},
    {"POST", "/process.Process/StreamInput", kRequestStream, stream_input, Use::kCommand},
    {"POST", "/process.Process/CloseStdin", kUnary, close_input, Use::kCommand},
    {"POST", "/process.Process/SendSignal", kUnary, send_signal},

    {"POST", "/filesystem.Filesystem/Stat", kUnary, stat_path},
    {"POST", "/filesystem.Filesystem/MakeDir", kUnary, make_directory},
    {"POST", "/filesystem.Filesystem/Move", kUnary, move_path},
    {"POST", "/filesystem.Filesystem/Remove", kUnary, remove_path},
    {"POST", "/filesystem.Filesystem/ListDir", kUnary, list_directory},
    {"POST", "/filesystem.Filesystem/WatchDir", kReplyStream, watch_directory},
    {"POST", "/filesystem.Filesystem/CreateWatcher", kUnary, create_watcher},
    {"POST", "/filesystem.Filesystem/GetWatcherEvents", kUnary, poll_watcher},
    {"POST", "/filesystem.Filesystem/RemoveWatcher", kUnary, remove_watcher},

    {"GET", "/files", kPlain, download},
    {"HEAD", "/files", kPlain, download},
    {"POST", "/files", kPlain, upload},
    {"GET", "/envs", kPlain, list_variables},
});

}  // namespace

bool Route::is_audited() const {
  return handler != send_input && handler != resize_terminal && handler != poll_watcher;
}

std::span<const Route> routes() { return kRoutes; }

const Route* find_route(std::string_view method, std::string_view path) {
  const auto* const found = std::ranges::find_if(
      kRoutes, [&](const Route& route) { return route.path == path && route.method == method; });
  return found == kRoutes.end() ? nullptr : found;
}

http::Response explain_miss(std::string_view path) {
  if (path == "/metrics") return error_response(501, "ask the API for /sandboxes/{id}/metrics instead");
  if (path == "/files/compose")
    return error_response(501, "composing files is not supported; run cat instead");
  std::string allow;
  for (const Route& route : kRoutes) {
    if (route.path == path) allow += fmt::format("{}{}", allow.empty() ? "" : ", ", route.method);
  }
  if (allow.empty()) return error_response(404, "there is no such route");
  http::Response response = error_response(405, "this route takes only " + allow);
  response.headers.add("Allow", allow);
  return response;
}

}  // namespace airlock::api::e2b::envd
