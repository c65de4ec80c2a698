// port-forward: local TCP ports that lead to a sandbox's, each connection over a WebSocket of its own.
#include <sys/socket.h>

#include <deque>

#include "base/crypto.h"
#include "base/duplex.h"
#include "base/text.h"
#include "cli/client/sandboxes.h"
#include "cli/console.h"

namespace airlock::cli {
namespace {

constexpr size_t kPiece = 45 * kKiB;  // In base64, still a frame that the server handles at once.
constexpr size_t kMostConnections = 512;

struct Mapping {
  http::Listener listener;
  uint16_t port = 0;
};

Result<Mapping> listen_for(std::string_view mapping, const std::string& address) {
  const size_t colon = mapping.find(':');
  const auto local = parse_number<uint16_t>(colon == 0 ? "0" : mapping.substr(0, colon));
  const auto port = parse_number<uint16_t>(mapping.substr(colon + 1));  // The whole, if it has no colon.
  if (!local || port.value_or(0) == 0) {
    return fail(Code::kInvalid, "{} must be PORT or LOCAL:PORT, with ports up to 65535", mapping);
  }
  TRY(http::Listener listener, http::listen(http::Endpoint{.host = address, .port = *local}.text()));
  return Mapping{.listener = std::move(listener), .port = *port};
}

// Races with the other direction, which learns how the connection ends; so this gives only a local error.
// Frames without `seq` are not answered, and so do not wait behind output that nobody is reading.
Task<Result<>> send_input(Duplex& local, http::WebSocket& socket) {
  std::string bytes(kPiece, '\0');
  for (bool more = true; more;) {
    CO_TRY(const size_t count, co_await local.read_some(bytes));
    std::string frame = count == 0 ? R"({"type":"close_stdin"})"
                                   : fmt::format(R"({{"type":"input","data_base64":"{}"}})",
                                                 to_base64(std::string_view{bytes}.substr(0, count)));
    more = co_await socket.send({.data = std::move(frame)}) && count > 0;
  }
  for (Notifier never;;) co_await never.wait();
}

// A connection that the local program breaks is its own affair; the rest is worth a line.
Task<Result<>> receive_output(http::WebSocket& socket, Duplex& local, std::string& problem) {
  while (true) {
    const auto message = co_await socket.receive();
    if (!message || !*message) problem = "lost the connection to the server";
    if (!problem.empty()) co_return Result<>{};
    CO_TRY(const json::value frame, parse_json((*message)->data));
    const std::string type = text_of(field(frame, "type"));
    if (type == "stdout") {
      const auto bytes = from_base64(text_of(field(frame, "data_base64")));
      if (!bytes) co_return fail(Code::kUnavailable, "the server sent output that is not base64");
      CO_TRY(co_await local.write(*bytes));
    }
    if (type == "stdout_closed") CO_TRY(co_await local.finish());
    if (type == "error" && field(frame, "code") != "input_not_supported") {
      problem = text_of(field(frame, "message"));
    }
    if (field(frame, "reason") == "revoked") problem = "its session was revoked";
    if (type == "closed") co_return Result<>{};
  }
}

// One port, and its session.
class Forward {
 public:
  Forward(ApiClient& api, std::string_view sandbox, Mapping mapping)
      : api_{api}, sandbox_path_{sandbox_path(sandbox)}, mapping_{std::move(mapping)} {}

  std::string summary() const {
    return fmt::format("{} -> {}\n", mapping_.listener.address.text(), mapping_.port);
  }

  Task<Result<>> create_session() {
    json::object body{{"port", mapping_.port}, {"protocol", "tcp"}};
    return adopt(api_.call("POST", sandbox_path_ + "/port-sessions", std::move(body)));
  }

  Task<> revoke_session() {
    if (!session_.empty()) std::ignore = co_await api_.call("DELETE", session_path());
  }

  Task<> accept(TaskGroup& connections) {
    const Fd& listener = mapping_.listener.socket;
    while (true) {
      const Result<> ready = co_await wait_readable_alone(listener);
      Fd socket{::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
      if (socket && connections.size() < kMostConnections) {
        connections.spawn(carry(std::move(socket)));
      } else if (socket) {
        complain(fmt::format("port {}: {} connections are open already", mapping_.port, kMostConnections));
      } else if (!ready || errno != EAGAIN) {
        co_await api_.clock().sleep(100ms);  // No event says that a descriptor has come free.
      }
    }
  }

 private:
  std::string session_path() const { return sandbox_path_ + "/sessions/" + http::escape(session_); }

  Task<Result<>> adopt(Task<Result<json::value>> asking) {
    CO_TRY(const json::value session, co_await std::move(asking));
    session_ = text_of(field(session, "id"));
    token_ = text_of(field(field(session, "attach"), "token"));
    co_return Result<>{};
  }

  // Once for all the connections that found `stale` refused. A session that has long gone unused is erased.
  Task<Result<>> renew(std::string stale) {
    const auto turn = co_await renewals_.lock();
    if (token_ != stale) co_return Result<>{};
    const Result<> renewed = co_await adopt(api_.call("POST", session_path() + ":token"));
    co_return !renewed && renewed.error().code == Code::kNotFound ? co_await create_session() : renewed;
  }

  Task<Result<std::unique_ptr<http::WebSocket>>> attach() {
    const std::string token = token_;
    auto socket = co_await api_.attach(session_, token);
    if (socket || socket.error().code != Code::kUnauthenticated) co_return socket;
    CO_TRY(co_await renew(token));
    co_return co_await api_.attach(session_, token_);
  }

  // Unless the sandbox's side has ended properly, the local one is reset.
  Task<> carry(Fd accepted) {
    const auto local = make_duplex(co_await boost::asio::this_coro::executor, std::move(accepted));
    const auto socket = co_await attach();
    std::string problem = socket ? "" : socket.error().message;
    if (socket) {
      std::ignore =
          co_await first_of(receive_output(**socket, *local, problem), send_input(*local, **socket));
    }
    if (!problem.empty()) complain(fmt::format("port {}: {}", mapping_.port, problem));
  }

  ApiClient& api_;
  std::string sandbox_path_;
  Mapping mapping_;
  std::string session_;
  std::string token_;
  Mutex renewals_;
};

Task<Result<int>> serve(std::deque<Forward>& forwards, TaskGroup& acceptors, TaskGroup& connections) {
  std::string summary;
  for (Forward& forward : forwards) {
    CO_TRY(co_await forward.create_session());
    acceptors.spawn(forward.accept(connections));
    summary += forward.summary();
  }
  CO_TRY(co_await write_output(std::move(summary)));
  for (Notifier never;;) co_await never.wait();
}

Task<Result<int>> revoke_all(std::deque<Forward>& forwards) {
  for (Forward& forward : forwards) co_await forward.revoke_session();
  co_return 0;
}

Task<Result<int>> forward_all(ApiClient& api, std::string reference, std::vector<Mapping> mappings) {
  CO_TRY(const std::string sandbox, co_await find_sandbox(api, std::move(reference)));
  std::deque<Forward> forwards;
  for (Mapping& mapping : mappings) forwards.emplace_back(api, sandbox, std::move(mapping));

  const Executor executor = co_await boost::asio::this_coro::executor;
  Interrupts interrupts{executor, api.clock()};
  TaskGroup acceptors{executor};
  TaskGroup connections{executor};
  const auto status = co_await first_of(serve(forwards, acceptors, connections), interrupts.wait());
  co_await acceptors.cancel_and_join();
  co_await connections.cancel_and_join();
  std::ignore = co_await first_of(revoke_all(forwards), interrupts.wait_and_allow_a_moment());
  co_return status;
}

}  // namespace

Result<int> forward_ports(const DataDirFlag& data_dir, const ForwardOptions& options) {
  std::vector<Mapping> mappings;
  for (const std::string& mapping : options.ports) {
    TRY(mappings.emplace_back(), listen_for(mapping, options.address));
  }
  return with_api(data_dir,
                  [&](ApiClient& api) { return forward_all(api, options.sandbox, std::move(mappings)); });
}

}  // namespace airlock::cli
