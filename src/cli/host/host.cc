#include "cli/host/host.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/crypto.h"
#include "base/defer.h"
#include "base/log.h"
#include "base/sealed_file.h"
#include "base/text.h"
#include "cli/data_dir.h"
#include "cli/host/data_lock.h"
#include "cli/host/gateway_program.h"
#include "cli/host/guest_agent.h"
#include "cli/host/master_key.h"
#include "cli/host/node_id.h"
#include "cli/host/server_egress.h"
#include "cli/host/vmm_choice.h"
#include "cli/maintenance/marks.h"
#include "launcher/mounts.h"
#include "launcher/privileges.h"
#include "node/shared_images.h"
#include "vmm/jailed_vmm.h"

namespace airlock::cli {
namespace {

constexpr Duration kPauseBetweenTries = 5s;

// All but the authority. Only a server's sandboxes have a policy, so the others need no settings.
Result<node::Egress> prepare_egress(const EgressOptions& options, Host::Purpose purpose) {
  node::Egress egress{.build = sha256(gateway_program())};
  std::string roots;
  if (purpose == Host::Purpose::kServe) {
    TRY(egress.platform, make_platform(options));
    TRY(roots, trusted_roots(options));
  }
  TRY(egress.roots, make_sealed_file("roots", roots, 0444));
  return egress;
}

// Its own database would be out of date, and its sandboxes may be running elsewhere.
Result<> check_is_no_node(const Path& data_dir) {
  const Path file = data_dir / "state" / kNodeIdFile;
  if (!file_exists(file)) return {};
  return fail(Code::kConflict,
              "{} is a node's, so serve it with --role node; or, to leave the cluster and go back to what "
              "this machine had before, remove {}",
              data_dir.native(), file.native());
}

// A boot's error, in one line.
std::string summary(const Error& error) {
  for (const Error::Detail& detail : error.details) {
    if (detail.key != "console" || detail.value.empty()) continue;
    const auto lines = split(detail.value, '\n');
    const auto telling = std::ranges::find_if(lines, [](std::string_view line) {
      return line.contains("error") || line.contains("airlock") || line.contains("panic") ||
             line.contains("ailed");
    });
    return fmt::format("{} ({})", error.message, telling == lines.end() ? lines.back() : *telling);
  }
  return error.message;
}

}  // namespace

void allow_many_files() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

Result<std::unique_ptr<Host>> Host::prepare(const HostOptions& options, Purpose purpose,
                                            const Progress& progress, std::optional<NodeRole> role) {
  if (::geteuid() != 0) return fail(Code::kForbidden, "making jails needs root; run this with sudo");
  TRY(node::Egress egress,
      prepare_egress(options.egress, purpose));  // A bad option should not wait for a set-up.
  TRY(const Path data_dir, make_data_dir(options.data_dir));
  auto host = std::make_unique<Host>();
  TRY(host->lock_, lock_data_dir(data_dir, progress));
  TRY(maintenance::check_nothing_unfinished(data_dir));
  host->patience_ = from_seconds(options.watchdog_seconds);

  // Root runs programs from these, so from here on they are reached only where they were pinned.
  TRY(launcher::keep_mounts_private());
  TRY(const Path vmms, launcher::pin_directory(data_dir / "vmm", 0, 0755));
  TRY(const Path images, launcher::pin_directory(data_dir / "images", 0, 0755));
  TRY(host->node_.directory, launcher::pin_directory(data_dir / "state", launcher::kServerUid, 0700));
  if (purpose == Purpose::kServe && !role) TRY(check_is_no_node(data_dir));
  host->builds_ = vmms;
  host->node_.images_directory = images;
  host->node_.disk_reserve = options.disk_reserve_mib * kMiB;
  // Only a server stores snapshots. Without their key the others cannot tell what those need, and remove
  // nothing.
  auto key = (purpose == Purpose::kServe && !role ? ensure_master_key : read_master_key)(data_dir,
                                                                                         options.master_key);
  if (!key && purpose != Purpose::kServe && !options.master_key) key = random_master_key();
  TRY(host->node_.master_key, std::move(key));
  if (purpose == Purpose::kServe) TRY(maintenance::check_not_retired(data_dir, host->node_.master_key));
  TRY(egress.authority, node::EgressAuthority::derive(host->node_.master_key));
  host->node_.egress = std::make_shared<const node::Egress>(std::move(egress));

  // A server does not try the network again at each start.
  if (purpose == Purpose::kSetUp || (purpose == Purpose::kServe && !image::load(images))) {
    TRY(fetch_firecracker_if_wanted(options, vmms, progress));
  }
  TRY(VmmChoice choice, choose_vmms(options, vmms));
  host->drivers_ = std::move(choice.drivers);
  host->passed_over_ = std::move(choice.passed_over);
  const image::Options wanted{.directory = images,
                              .guest_agent = guest_agent(),
                              .kernel = options.kernel,
                              .mirror = options.mirror,
                              .progress = progress};
  choice.programs.holder = sha256(data_dir.native());
  choice.programs.gateway = gateway_program();
  if (role) {
    TRY(host->prepare_as_node(*role, wanted, choice.programs));
  } else {
    TRY(host->node_.images, purpose == Purpose::kInspect ? image::load(images) : image::prepare(wanted));
    TRY(host->api_key_, ensure_api_key(data_dir));
  }

  allow_many_files();
  if (!role && purpose == Purpose::kServe) TRY(launcher::stop_watching(choice.programs.holder));
  TRY(launcher::Connection connection, launcher::fork_launcher(choice.programs, host->lock_));
  host->launcher_.emplace(std::move(connection));
  for (const std::string_view program : {gateway_program(), guest_agent()}) release_pages(program);
  return host;
}

Result<> Host::prepare_as_node(const NodeRole& role, const image::Options& wanted,
                               launcher::Settings& programs) {
  bucket_ = role.bucket;
  programs.uses_host_cgroups = role.uses_host_cgroups;
  pid_t child = -1;
  if (node::LocalNode::has_lives(node_.directory)) {
    TRY(lease_, launcher::watch_over(programs));
    const pid_t parent = ::getpid();
    child = ::fork();
    if (child < 0) return errno_error("start a process to keep the lease");
    if (child == 0) {
      lock_.reset();
      if (drop_privileges() && ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && ::getppid() == parent) {
        role.keep_lease_meanwhile(*this);
      }
      ::_exit(1);
    }
  }
  {
    const Defer relieve{[child] {
      if (child > 0 && ::kill(child, SIGKILL) == 0) TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
    }};
    // To exit would leave the VMs with nobody to renew their lease.
    while (true) {
      const Result<> fetched = fetch_images(wanted);
      if (fetched) break;
      if (child < 0) return fetched;
      log::warning("{}; trying on, as this node has sandboxes", fetched.error().message);
      std::this_thread::sleep_for(kPauseBetweenTries);
    }
  }
  TRY(lease_, launcher::watch_over(programs));  // A new one, with nothing of the child's left to answer.
  return {};
}

Result<> Host::fetch_images(const image::Options& wanted) {
  TRY(const auto bucket, snapshot::open_bucket(bucket_));
  TRY(node_.images, node::prepare_shared_images(*bucket, node_.master_key, wanted));
  return {};
}

Result<> Host::drop_privileges() {
  ::umask(077);
  if (::chdir("/") < 0) return errno_error("leave the working directory");
  TRY(launcher::drop_privileges(launcher::kServerUid));
  return launcher::forbid_typing();
}

// A node that has been given up must add nothing, not even a snapshot that nobody would record.
Result<> Host::open_bucket() {
  bucket_.cache_directory = node_.directory / "bucket-cache";
  bucket_.may_write = [lease = lease_]() -> Result<> {
    if (lease->holds()) return {};
    return fail(Code::kUnavailable, "this node's lease has lapsed");
  };
  TRY(node_.bucket, snapshot::open_bucket(bucket_));
  return {};
}

Task<Result<std::unique_ptr<node::LocalNode>>> Host::open_node(Clock& clock, Workers& workers) {
  const vmm::Context context{.launcher = *launcher_,
                             .clock = clock,
                             .workers = workers,
                             .patience = patience_,
                             .is_frozen = [lease = lease_] { return lease && !lease->holds(); }};
  for (const vmm::Driver& driver : drivers_) {
    auto node =
        co_await node::LocalNode::open(node_, vmm::make_jailed_vmm(context, driver, builds_), clock, workers);
    // Only a fault of the VM's own says that a level does not work. A full disk, say, is no reason to weaken.
    if (node || std::ranges::count(node.error().details, "console", &Error::Detail::key) == 0) co_return node;
    passed_over_.push_back(
        fmt::format("{} does not run here: {}", describe(driver.identity.isolation), summary(node.error())));
  }
  co_return fail(Code::kUnavailable, "{}", passed_over_.back());
}

Result<NodeInfo> Host::probe() {
  TRY(drop_privileges());
  Loop loop;
  SystemClock clock;
  Workers workers{1};
  TRY(const auto node, loop.run(open_node(clock, workers)));
  auto info = loop.run(node->info());
  loop.run(node->close());
  return info;
}

}  // namespace airlock::cli
