#include "cli/host/transient_server.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <set>

#include "base/child.h"
#include "base/text.h"
#include "cli/client/api_client.h"
#include "cli/data_dir.h"

namespace airlock::cli {
namespace {

// Long enough for a first set-up through a slow mirror, which shows its progress meanwhile.
constexpr std::chrono::milliseconds kStartLimit = 1h;
constexpr std::chrono::milliseconds kEndLimit = 3s;

bool readable_within(const Fd& fd, std::chrono::milliseconds limit) {
  pollfd watched{.fd = fd.get(), .events = POLLIN};
  return TEMP_FAILURE_RETRY(::poll(&watched, 1, static_cast<int>(limit.count()))) > 0;
}

// Their names, with commas between. sudo would drop them, and a restriction among them with that.
std::string settings_in_environment() {
  const std::set<std::string_view> for_clients{"AIRLOCK_URL", "AIRLOCK_API_KEY", kCaFileVariable,
                                               "AIRLOCK_DATA_DIR"};
  std::string names;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name = split(*entry, '=').front();
    if (name.starts_with("AIRLOCK_") && !for_clients.contains(name))
      names += fmt::format("{}{}", names.empty() ? "" : ",", name);
  }
  return names;
}

// sudo asks for a password on the terminal, and without one must not wait for an answer.
Result<std::vector<std::string>> way_to_root() {
  if (::geteuid() == 0) return {};
  if (::isatty(STDERR_FILENO) == 1 && find_program("sudo")) return std::vector<std::string>{"sudo", "--"};
  const auto allowed = run_and_capture({.argv = {"sudo", "-n", "true"}});
  if (allowed && allowed->status.ok()) return std::vector<std::string>{"sudo", "-n", "--"};
  return fail(Code::kForbidden, "no server is running");
}

}  // namespace

Result<std::optional<TransientServer>> TransientServer::start_if_needed(const DataDirFlag& data_dir_flag) {
  const auto chosen = chosen_data_dir(data_dir_flag);
  if (!chosen || find_server(*chosen).running) return std::nullopt;
  const Path& data_dir = *chosen;
  const auto by_hand = [&](std::string_view problem) {
    return fail(Code::kUnavailable, "{}; start one with: {}", problem, serve_command(data_dir));
  };
  auto argv = way_to_root();
  if (!argv) return by_hand(argv.error().message);
  if (const std::string names = settings_in_environment(); !argv->empty() && !names.empty())
    argv->insert(argv->begin() + 1, "--preserve-env=" + names);
  std::error_code error;
  const Path self = std::filesystem::read_symlink("/proc/self/exe", error);
  argv->insert(argv->end(),
               {self, "serve", "--transient", "--listen", "127.0.0.1:0", "--data-dir", data_dir});

  TRY(Pipe lifeline, make_pipe());
  TRY(Pipe output, make_pipe());
  TRY(Child child, Child::start({.argv = *std::move(argv),
                                 .input = lifeline.read.get(),
                                 .output = output.write.get(),
                                 .errors = STDERR_FILENO,
                                 .parent_death_signal = 0}));
  output.write.reset();
  // The command ends once the server is ready, and leaves it in the background.
  const auto status = child.wait(kStartLimit);
  if (!status || !status->ok() || !find_server(data_dir).running)
    return by_hand("no server could be started");
  return TransientServer{std::move(lifeline.write), std::move(output.read)};
}

Result<TransientServer> TransientServer::start(const HostOptions& options) {
  TRY(Pipe lifeline, make_pipe());
  TRY(Pipe output, make_pipe());
  TRY(run_forked([&]() -> Result<> {
    if (::dup2(lifeline.read.get(), STDIN_FILENO) < 0 || ::dup2(output.write.get(), STDOUT_FILENO) < 0)
      return errno_error("start the server");
    lifeline = {};
    output = {};
    return serve({.host = options, .listen = "127.0.0.1:0", .transient = true});
  }));
  return TransientServer{std::move(lifeline.write), std::move(output.read)};
}

TransientServer::~TransientServer() {
  if (!lifeline_) return;
  lifeline_.reset();
  readable_within(output_, kEndLimit);
}

// The message comes back in a file, not a pipe, which a process that `work` leaves behind would keep open.
Result<> run_forked(const std::function<Result<>()>& work) {
  const Fd problem{::memfd_create("problem", MFD_CLOEXEC)};
  if (!problem) return errno_error("make a file in memory");
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child < 0) return errno_error("start a process");
  if (child == 0) {
    const Result<> outcome = work();
    if (!outcome) std::ignore = write_all(problem, outcome.error().message);
    std::fflush(nullptr);
    ::_exit(outcome ? 0 : 1);
  }
  int status = 0;
  if (TEMP_FAILURE_RETRY(::waitpid(child, &status, 0)) < 0) return errno_error("wait for a process");
  if (status == 0) return {};
  TRY(const std::string message, read_file(fmt::format("/proc/self/fd/{}", problem.get())));
  return fail(Code::kUnavailable, "{}", message.empty() ? "a process of the set-up was killed" : message);
}

}  // namespace airlock::cli
