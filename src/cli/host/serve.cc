#include <fcntl.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/host/host_commands.h"
#include "cli/host/server.h"
#include "cli/host/serving.h"

namespace airlock::cli {
namespace {

// Ends the progress that a background server sends. What follows it is the reason why it did not start.
constexpr char kFailed = '\0';

[[noreturn]] void become_background_server(const ServeOptions& options, Fd report) {
  ::setsid();
  if (const auto nowhere = open_file("/dev/null", O_WRONLY)) ::dup2(nowhere->get(), STDERR_FILENO);
  const auto progress = [&](std::string_view line) {
    std::ignore = write_all(report, fmt::format("{}\n", line));
  };
  const auto outcome = run_server(options, progress, [&] { report.reset(); });
  // Another's server will do as well as this one would have.
  const bool good = outcome || outcome.error().code == Code::kAlreadyExists;
  if (!good) std::ignore = write_all(report, kFailed + outcome.error().message);
  ::_exit(good ? 0 : 1);
}

// Returns once the server is ready, so that sudo can end and hand back the terminal.
Result<> serve_in_background(const ServeOptions& options) {
  TRY(Pipe report, make_pipe());
  const pid_t child = ::fork();
  if (child < 0) return errno_error("start the server");
  if (child == 0) {
    report.read.reset();
    become_background_server(options, std::move(report.write));
  }
  report.write.reset();
  std::string buffer(4 * kKiB, '\0');
  while (const size_t count = read_some(report.read, buffer).value_or(0)) {
    const std::string_view text{buffer.data(), count};
    const size_t end = text.find(kFailed);
    fmt::print(stderr, "{}", text.substr(0, end));
    if (end != std::string_view::npos) return fail(Code::kUnavailable, "{}", text.substr(end + 1));
  }
  return {};
}

}  // namespace

Result<> serve(const ServeOptions& options) {
  const ClusterOptions& cluster = options.cluster;
  if (cluster.role && options.transient) {
    return fail(Code::kUnavailable,
                "this machine is set up as part of a cluster; set AIRLOCK_URL and AIRLOCK_API_KEY");
  }
  if (cluster.role) return cluster.role == "control" ? run_replica(options) : run_node(options);
  if (cluster.database) return fail(Code::kInvalid, "--database is for a cluster; add --role control");
  if (cluster.bucket || !cluster.controls.empty()) {
    return fail(Code::kInvalid, "--{} is for a cluster; add --role node",
                cluster.bucket ? "bucket" : "control");
  }
  return options.transient ? serve_in_background(options) : run_server(options, print_progress, [] {});
}

}  // namespace airlock::cli
