#include "cli/host/selftest.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "base/child.h"
#include "base/crypto.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "cli/host/guest_agent.h"
#include "cli/host/host.h"
#include "cli/host/selftest_suite.h"
#include "cli/host/vmm_choice.h"
#include "image/images.h"
#include "launcher/cgroup.h"
#include "launcher/leases.h"
#include "launcher/mounts.h"

namespace airlock::cli {
namespace {

constexpr const char* kServers =
    "servers";  // In the work folder: the data directories of the suite's servers.

Result<> require_tools() {
  for (const auto& [program, package] :
       {std::pair{"python3", "python3"}, {"ip", "iproute2"}, {"openssl", "openssl"}}) {
    if (find_program(program)) continue;
    return fail(Code::kNotFound, "the suite needs {}; run: sudo apt-get install {}", program, package);
  }
  TRY(const Captured check,
      run_and_capture(
          {.argv = {"python3", "-I", "-c", "import ssl, sys; sys.exit(sys.version_info < (3, 11))"}}));
  if (!check.status.ok()) return fail(Code::kUnsupported, "the suite needs Python 3.11 or later, with ssl");
  return {};
}

// Only this needs the network. Unlike setup it takes no lock that a server holds, and boots no guest.
Result<> prepare_images(const HostOptions& options, const Path& data_dir) {
  TRY(launcher::keep_mounts_private());
  TRY(const Path vmms, launcher::pin_directory(data_dir / "vmm", 0, 0755));
  TRY(const Path images, launcher::pin_directory(data_dir / "images", 0, 0755));
  if (!image::load(images)) TRY(fetch_firecracker_if_wanted(options, vmms, print_progress));
  TRY(image::prepare({.directory = images,
                      .guest_agent = guest_agent(),
                      .kernel = options.kernel,
                      .mirror = options.mirror,
                      .progress = print_progress}));
  return {};
}

Result<Fd> take_work_folder(const Path& work) {
  TRY(make_directory(work, 0700));
  TRY(Fd lock, open_file(work, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return errno_error("lock {}", work.native());
  return fail(Code::kConflict, "another selftest is using {}", work.native());
}

// A run's processes end with its PID namespace, but its jails' uids and cgroups, and its files, do not.
Result<> clear_work_folder(const Path& work) {
  for (const std::string& name : list_directory(work / kServers).value_or(std::vector<std::string>{})) {
    TRY(auto parents, launcher::CgroupParents::find());
    launcher::Leases leases{Path{launcher::kRuntimeDirectory} / "leases",
                            sha256((work / kServers / name).native()), std::move(parents)};
    TRY(leases.release_all_but_kept());
  }
  TRY(const auto names, list_directory(work));
  for (const std::string& name : names) TRY(remove_tree(work / name));
  return {};
}

Result<Command> suite_command(const SelftestOptions& options, const Path& data_dir, const Path& work) {
  std::error_code error;
  const Path program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return system_failure(error.value(), "find this program");

  std::vector<std::string> argv{"python3",
                                "-EsB",
                                "-m",
                                "containment",
                                "--program",
                                program,
                                "--prepared",
                                data_dir,
                                "--servers",
                                work / kServers,
                                "--commit",
                                std::string{source_commit()},
                                "--only=" + options.only};
  if (options.as_json) argv.emplace_back("--json");
  argv.insert(argv.end(), {"--", "--vmm", options.host.vmm});
  for (const auto& [flag, path] :
       {std::pair{"--firecracker", options.host.firecracker}, {"--kernel", options.host.kernel}}) {
    if (path) argv.insert(argv.end(), {flag, std::filesystem::absolute(*path)});
  }
  return Command{.argv = std::move(argv),
                 .environment = {{"TMPDIR", work}},
                 .output = STDOUT_FILENO,
                 .errors = STDERR_FILENO,
                 .contained = true};
}

// From now on the signals that would end this process only make the descriptor readable.
Result<Fd> catch_interrupts() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    if (!is_ignored(number)) ::sigaddset(&signals, number);
  }
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  Fd caught{::signalfd(-1, &signals, SFD_CLOEXEC)};
  if (!caught) return errno_error("watch for signals");
  return caught;
}

// On return, nothing that the suite started is running.
Result<int> run_sealed(const Command& command, const Path& work) {
  TRY(const Fd interrupts, catch_interrupts());
  TRY(unpack_suite(work));
  if (::chdir(work.c_str()) < 0) return errno_error("enter {}", work.native());
  if (::unshare(CLONE_NEWNET) < 0) return errno_error("make a network namespace");
  TRY(Child suite, Child::start(command));

  std::array events{pollfd{.fd = interrupts.get(), .events = POLLIN},
                    pollfd{.fd = suite.pidfd().get(), .events = POLLIN}};
  if (TEMP_FAILURE_RETRY(::poll(events.data(), events.size(), -1)) < 0)
    return errno_error("wait for the suite");
  signalfd_siginfo signal{};
  if (events[0].revents != 0 && ::read(interrupts.get(), &signal, sizeof signal) > 0) {
    return 128 + static_cast<int>(signal.ssi_signo);
  }
  TRY(const ExitStatus status, suite.wait());
  if (status.signal != 0) return fail(Code::kUnavailable, "the suite {}", status.text());
  return status.code;
}

}  // namespace

Result<int> selftest(const SelftestOptions& options) {
  if (::geteuid() != 0) return fail(Code::kForbidden, "making jails needs root; run this with sudo");
  TRY(require_tools());
  TRY(const Path data_dir, make_data_dir(options.host.data_dir));
  const Path work = data_dir / "selftest";
  TRY(const Command command, suite_command(options, data_dir, work));
  TRY(const Fd lock, take_work_folder(work));
  TRY(prepare_images(options.host, data_dir));

  TRY(clear_work_folder(work));  // After a run that was killed.
  Result<int> status = run_sealed(command, work);
  TRY(clear_work_folder(work));
  return status;
}

}  // namespace airlock::cli
