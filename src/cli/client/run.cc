// run and exec: a command in a sandbox, joined to this process's streams, signals and exit status.
#include <unistd.h>

#include <csignal>

#include "base/crypto.h"
#include "base/text.h"
#include "cli/client/builds.h"
#include "cli/client/egress_log.h"
#include "cli/client/env_file.h"
#include "cli/client/policy_flags.h"
#include "cli/client/sandbox_flags.h"
#include "cli/client/sandboxes.h"
#include "cli/console.h"
#include "cli/host/transient_server.h"
#include "cli/text_formats.h"

namespace airlock::cli {
namespace {

constexpr size_t kInputPiece = 48 * kKiB;
constexpr const char* kAbandonedAfter = "10m";
constexpr int kTimedOut = 124;
constexpr int kCannotStart = 125;
constexpr int kNotExecutable = 126;
constexpr int kNoSuchProgram = 127;

Task<Result<int>> never() {
  for (Notifier nobody;;) co_await nobody.wait();
}

// The body of a command's create.
Result<json::value> describe_process(const ProcessOptions& options) {
  if (options.command.empty() && !options.tty)
    return fail(Code::kInvalid, "give a command to run, or -it for a shell");
  if (options.tty && options.interactive && ::isatty(STDIN_FILENO) == 0) {
    return fail(Code::kInvalid, "standard input is not a terminal; use -i without -t");
  }
  json::object body;
  json::array& command = body["command"].emplace_array();
  for (const std::string& word : options.command) command.emplace_back(word);
  if (command.empty()) command.emplace_back("bash");
  body["stdin"] = options.interactive;
  if (options.workdir) body["cwd"] = *options.workdir;
  if (options.user) body["user"] = *options.user;
  if (options.timeout) {
    const auto timeout = parse_timeout(*options.timeout);
    if (!timeout) return while_doing("--timeout", timeout.error());
    body["timeout"] = *timeout;
  }
  TRY(const Variables variables, collect_variables(options.env));
  json::object& env = body["env"].emplace_object();
  for (const auto& [name, value] : variables) env[name] = value;
  return body;
}

// One command, from its creation to its exit.
class Process {
 public:
  Process(ApiClient& api, Interrupts& interrupts, const ProcessOptions& options)
      : api_{api}, interrupts_{interrupts}, options_{options} {}

  Task<Result<int>> run(std::string sandbox_id, json::value body) {
    auto status =
        co_await first_of(start_and_follow(std::move(sandbox_id), std::move(body)), pass_on_interrupt());
    terminal_.reset();
    if (lost_output_) complain("some of the command's output was lost");
    if (!remark_.empty()) complain(remark_);
    co_return status;
  }

  // For a command that nobody is following any more.
  Task<Result<int>> kill_if_running() {
    if (!path_.empty() && !ended_) std::ignore = co_await api_.call("POST", path_ + ":kill");
    co_return 0;
  }

 private:
  Task<Result<int>> start_and_follow(std::string sandbox_id, json::value body) {
    // Before the size is read, so that no change is missed.
    Signals resizes{co_await boost::asio::this_coro::executor, {SIGWINCH}};
    if (options_.tty) {
      const auto [cols, rows] = terminal_size();
      body.as_object()["pty"] = {{"cols", cols}, {"rows", rows}};
    }
    const std::string sandbox = sandbox_path(sandbox_id);
    CO_TRY(const json::value command, co_await api_.call("POST", sandbox + "/commands", std::move(body)));
    path_ = sandbox + "/processes/" + http::escape(text_of(field(command, "process_id")));
    if (options_.tty && options_.interactive) terminal_.emplace(TerminalMode::Kind::kRaw);
    CO_TRY(socket_, co_await api_.attach(text_of(field(command, "session_id")),
                                         text_of(field(field(command, "attach"), "token"))));
    co_return co_await first_of(show_output(), first_of(send_input(), send_resizes(resizes)));
  }

  // Ends once the command has had its chance to exit.
  Task<Result<int>> pass_on_interrupt() {
    const auto status = co_await interrupts_.wait();
    if (path_.empty()) co_return status;
    co_return co_await first_of(interrupts_.wait_and_allow_a_moment(), send_signal(interrupts_.first()));
  }

  // Not on the socket, where it would queue behind input that the command is not reading.
  Task<Result<int>> send_signal(int number) {
    json::object body;
    body["signal"] = number;
    std::ignore = co_await api_.call("POST", path_ + ":signal", std::move(body));
    co_return co_await never();
  }

  // A failure is left for show_output to report: the exit may have arrived before it.
  Task<bool> send(json::object frame) {
    co_return (co_await socket_->send({.data = text_of(std::move(frame))})).has_value();
  }

  Task<Result<int>> send_input() {
    for (bool more = options_.interactive; more;) {
      CO_TRY(const std::string bytes, co_await read_input(kInputPiece));
      json::object frame{{"type", bytes.empty() ? "close_stdin" : "input"}, {"seq", ++sent_frames_}};
      if (!bytes.empty()) frame["data_base64"] = to_base64(bytes);
      more = co_await send(std::move(frame)) && !bytes.empty();
    }
    co_return co_await never();
  }

  Task<Result<int>> send_resizes(Signals& resizes) {
    while (options_.tty) {
      co_await resizes.next();
      const auto [cols, rows] = terminal_size();
      co_await send({{"type", "resize"}, {"cols", cols}, {"rows", rows}});
    }
    co_return co_await never();
  }

  Task<Result<int>> show_output() {
    std::string problem = "the server ended the stream";
    for (;;) {
      const auto message = co_await socket_->receive();
      if (!message) co_return while_doing("lost the connection to the server", message.error());
      if (!*message) break;
      CO_TRY(const json::value frame, parse_json((*message)->data));
      const std::string type = text_of(field(frame, "type"));
      if (type == "stdout" || type == "stderr") {
        auto bytes = from_base64(text_of(field(frame, "data_base64")));
        if (!bytes) co_return fail(Code::kUnavailable, "the server sent output that is not base64");
        CO_TRY(
            co_await (type == "stdout" ? write_output(*std::move(bytes)) : write_errors(*std::move(bytes))));
      }
      if (type == "resync_required") lost_output_ = true;
      if (type == "process_exited") co_return status_of_exit(frame);
      if (type == "error" && field(frame, "code") == "process_not_started")
        co_return status_of_failed_start(frame);
      if (type == "error") problem = text_of(field(frame, "message"));
      if (type == "closed") break;
    }
    co_return fail(Code::kUnavailable, "the command's end is unknown: {}", problem);
  }

  int status_of_exit(const json::value& frame) {
    ended_ = true;
    if (field(frame, "output_truncated") == true) lost_output_ = true;
    if (field(frame, "status") == "timed_out") {
      remark_ = fmt::format("the command was killed at its --timeout of {}", options_.timeout.value_or(""));
      return kTimedOut;
    }
    // Only the low byte would reach the shell, and 256 must not pass for success.
    return parse_number<uint8_t>(text_of(field(frame, "exit_code"))).value_or(255);
  }

  int status_of_failed_start(const json::value& frame) {
    ended_ = true;
    remark_ = text_of(field(frame, "message"));
    for (const json::value& detail : items_of(field(frame, "details"))) {
      if (field(detail, "value") == "program_not_found") return kNoSuchProgram;
      if (field(detail, "value") == "program_not_executable") return kNotExecutable;
    }
    return kCannotStart;
  }

  ApiClient& api_;
  Interrupts& interrupts_;
  const ProcessOptions& options_;
  std::string path_;  // In the API; empty until the command exists.
  std::unique_ptr<http::WebSocket> socket_;
  std::optional<TerminalMode> terminal_;
  std::string remark_;  // Printed once the terminal is back to normal.
  uint64_t sent_frames_ = 0;
  bool lost_output_ = false;
  bool ended_ = false;
};

Task<Result<int>> run_when_ready(ApiClient& api, Interrupts& interrupts, json::value handle,
                                 json::value command, const ProcessOptions& options) {
  const auto ready = co_await unless(interrupts.wait(), finish_operation(api, handle));
  if (!ready || interrupts.first() != 0) co_return co_await interrupts.wait();
  if (!*ready) co_return while_doing("create the sandbox", ready->error());
  Process process{api, interrupts, options};
  co_return co_await process.run(text_of(field(handle, "sandbox_id")), std::move(command));
}

Task<Result<int>> run_in_new_sandbox(ApiClient& api, json::value sandbox, json::value command,
                                     SandboxOptions typed, ProcessOptions options) {
  CO_TRY(sandbox, co_await resolve_origin(api, std::move(sandbox), typed.pull));
  CO_TRY(co_await provide_secrets(api, std::move(typed.settings.policy)));
  Interrupts interrupts{co_await boost::asio::this_coro::executor, api.clock(),
                        std::chrono::seconds{options.stop_timeout_seconds}};
  // Without waiting, so that the id is known, and the sandbox can be deleted, whatever happens next.
  const auto created =
      co_await unless(interrupts.wait_and_allow_a_moment(),
                      post_once_built(api, "/v1/sandboxes?wait=0", std::move(sandbox), &interrupts));
  if (!created || (!*created && interrupts.first() != 0)) co_return co_await interrupts.wait();
  CO_TRY(const json::value handle, Result<json::value>{*created});

  const auto status = co_await run_when_ready(api, interrupts, handle, std::move(command), options);

  const std::string id = text_of(field(handle, "sandbox_id"));
  if (status && *status != 0) co_await unless(interrupts.wait_and_allow_a_moment(), report_refusals(api, id));
  const auto deleted = co_await unless(interrupts.wait_and_allow_a_moment(), perform(api, id, "delete"));
  if (deleted && (*deleted || deleted->error().code == Code::kNotFound)) co_return status;
  const std::string leftover = fmt::format("the sandbox may be left; delete it with: airlock rm {}", id);
  if (!status && !is_closed_pipe(status.error()))
    co_return fail(status.error().code, "{}; {}", status.error().message, leftover);
  complain(deleted ? fmt::format("{}; {}", deleted->error().message, leftover) : leftover);
  co_return status;
}

Task<Result<int>> run_in_sandbox(ApiClient& api, std::string reference, json::value command,
                                 ProcessOptions options) {
  CO_TRY(std::string id, co_await find_sandbox(api, std::move(reference)));
  Interrupts interrupts{co_await boost::asio::this_coro::executor, api.clock(),
                        std::chrono::seconds{options.stop_timeout_seconds}};
  Process process{api, interrupts, options};
  const auto status = co_await process.run(std::move(id), std::move(command));
  // A lost connection is no reason to end somebody's work.
  if (status || is_closed_pipe(status.error())) {
    std::ignore = co_await first_of(process.kill_if_running(), interrupts.wait_and_allow_a_moment());
  }
  co_return status;
}

}  // namespace

Result<int> run(const DataDirFlag& data_dir, const SandboxOptions& sandbox, const ProcessOptions& process) {
  if (process.interactive && sandbox.settings.policy.file == "-")
    return fail(Code::kInvalid, "--policy - and -i cannot share standard input; put the policy in a file");
  if (process.interactive && sandbox.login.password_on_input)
    return fail(Code::kInvalid,
                "--registry-password-stdin and -i cannot share standard input; use create and exec");
  // An attached command keeps its sandbox in use, so this acts only if this process is killed or cut off.
  SandboxOptions guarded = sandbox;
  guarded.settings.idle_timeout = sandbox.settings.idle_timeout.value_or(kAbandonedAfter);
  guarded.settings.idle_action = sandbox.settings.idle_action.value_or("delete");
  TRY(const json::value sandbox_body, describe_sandbox(guarded));
  TRY(const json::value command, describe_process(process));
  TRY(const auto own_server, TransientServer::start_if_needed(data_dir));
  return with_api(data_dir, [&](ApiClient& api) {
    return run_in_new_sandbox(api, sandbox_body, command, sandbox, process);
  });
}

Result<int> exec(const DataDirFlag& data_dir, const std::string& sandbox, const ProcessOptions& process) {
  TRY(const json::value command, describe_process(process));
  return with_api(data_dir, [&](ApiClient& api) { return run_in_sandbox(api, sandbox, command, process); });
}

}  // namespace airlock::cli
