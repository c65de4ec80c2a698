#include "launcher/client.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

namespace airlock::launcher {
namespace {

constexpr int kCleanUpWaitMs = 30'000;

Task<Result<Packet>> next_packet(const Fd& socket) {
  while (true) {
    auto packet = receive_packet(socket);
    if (packet || packet.error().code != Code::kExhausted) co_return packet;
    CO_TRY(co_await wait_readable(socket));
  }
}

}  // namespace

Result<> JailHandle::ask(JailRequest request) { return send_packet(ends_[kRequests], encode(request)); }

Task<Result<Fd>> JailHandle::answer() {
  CO_TRY(Packet packet, co_await next_packet(ends_[kRequests]));
  CO_TRY(auto fds, parse_reply(std::move(packet), 1));
  co_return std::move(fds.front());
}

Task<Result<Fd>> JailHandle::control() {
  CO_TRY(ask(JailRequest::kControl));
  co_return co_await answer();
}

Task<Result<std::vector<Fd>>> JailHandle::insides() {
  CO_TRY(ask(JailRequest::kInsides));
  CO_TRY(Packet packet, co_await next_packet(ends_[kRequests]));
  co_return parse_reply(std::move(packet), kInsideCount);
}

Task<Result<Fd>> JailHandle::tcp_socket() {
  // One socket is as good as another, so stay one ahead: the answer is then already here.
  if (!std::exchange(asked_ahead_, true)) CO_TRY(ask(JailRequest::kSocket));
  CO_TRY(ask(JailRequest::kSocket));
  co_return co_await answer();
}

Result<> JailHandle::keep() { return send_packet(ends_[kFate], encode(Fate::kKeep)); }

// Fails only if the jail or the launcher has ended already.
void JailHandle::kill() { std::ignore = send_packet(ends_[kFate], encode(Fate::kKill)); }

Task<Result<Ending>> JailHandle::ending() {
  const auto packet = co_await next_packet(ends_[kFate]);
  if (!packet) co_return fail(Code::kUnavailable, "the launcher has ended");
  co_return decode<Ending>(packet->bytes);
}

Launcher::~Launcher() {
  connection_.socket.reset();
  pollfd ended{.fd = connection_.process.get(), .events = POLLIN};
  TEMP_FAILURE_RETRY(::poll(&ended, 1, kCleanUpWaitMs));
  siginfo_t reaped{};
  ::waitid(P_PIDFD, connection_.process.get(), &reaped, WEXITED | WNOHANG);
}

Task<Result<Packet>> Launcher::exchange(Request request, std::vector<Fd> files) {
  CO_TRY(auto reply_path, make_socket_pair(SOCK_SEQPACKET));
  files.push_back(std::move(reply_path.second));
  auto sent = send_packet(connection_.socket, encode(request), files);
  while (!sent && sent.error().code == Code::kExhausted) {
    CO_TRY(co_await wait_writable(connection_.socket));
    sent = send_packet(connection_.socket, encode(request), files);
  }
  if (!sent) co_return while_doing("ask the launcher", sent.error());
  files.clear();
  co_return co_await next_packet(reply_path.first);
}

Task<Result<std::optional<JailHandle>>> Launcher::call(Request request, std::vector<Fd> files) {
  CO_TRY(Packet packet, co_await exchange(request, std::move(files)));
  const size_t expected = request.verb == Request::Verb::kStart || !packet.fds.empty() ? +kJailEndCount : 0;
  CO_TRY(auto ends, parse_reply(std::move(packet), expected));
  co_return ends.empty() ? std::nullopt : std::optional{JailHandle{std::move(ends)}};
}

Task<Result<JailHandle>> Launcher::start(StartRequest request, std::vector<Fd> files) {
  CO_TRY(auto jail, co_await call({.verb = Request::Verb::kStart, .subject = request}, std::move(files)));
  co_return *std::move(jail);
}

Task<Result<std::optional<JailHandle>>> Launcher::adopt(SandboxRef life) {
  return call({.verb = Request::Verb::kAdopt, .subject = {.life = life}});
}

Task<Result<>> Launcher::end_unadopted() {
  CO_TRY(co_await call({.verb = Request::Verb::kEndUnadopted}));
  co_return Result<>{};
}

Task<Result<>> Launcher::remove_build(Build build) {
  CO_TRY(co_await call({.verb = Request::Verb::kRemoveBuild, .subject = {.build = build}}));
  co_return Result<>{};
}

Task<Result<Fd>> Launcher::ask_for_door(Request request) {
  CO_TRY(Packet packet, co_await exchange(request, {}));
  if (packet.bytes == kNoSuchJail) co_return fail(Code::kNotFound, "{}", kNoSuchJail);
  CO_TRY(auto fds, parse_reply(std::move(packet), 1));
  co_return std::move(fds.front());
}

Task<Result<Fd>> Launcher::find_gateway(SandboxRef life) {
  return ask_for_door({.verb = Request::Verb::kFindGateway, .subject = {.life = life}});
}

Task<Result<Fd>> Launcher::replace_gateway(SandboxRef life) {
  Result<Fd> door =
      co_await ask_for_door({.verb = Request::Verb::kReplaceGateway, .subject = {.life = life}});
  if (door || door.error().code == Code::kNotFound) co_return door;
  // The request may never have arrived.
  if (const auto ended = co_await end_gateway(life); !ended) {
    co_return fail(Code::kTimeout, "ask the launcher to end a gateway: {}", ended.error().message);
  }
  co_return door;
}

Task<Result<>> Launcher::end_gateway(SandboxRef life) {
  const Mutex::Lock turn = co_await ending_gateway_.lock();
  const Request request{
      .verb = Request::Verb::kEndGateway, .subject = {.life = life}, .serial = ++last_serial_};
  CO_TRY(send_packet(connection_.socket, encode(request)));
  while (true) {  // Past the replies to requests that were given up.
    const auto reply = receive_packet(connection_.socket);
    if (reply && reply->bytes == encode(request.serial)) co_return Result<>{};
    if (reply) continue;
    if (reply.error().code != Code::kExhausted) co_return Failure{reply.error()};
    CO_TRY(co_await wait_readable_alone(connection_.socket));
  }
}

Task<> Launcher::wait_until_lost() { std::ignore = co_await wait_readable(connection_.process); }

}  // namespace airlock::launcher
