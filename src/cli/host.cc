#include "cli/host.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/crypto.h"
#include "base/sealed_file.h"
#include "base/text.h"
#include "cli/data_dir.h"
#include "cli/data_lock.h"
#include "cli/gateway_program.h"
#include "cli/guest_agent.h"
#include "cli/maintenance/marks.h"
#include "cli/master_key.h"
#include "cli/server_egress.h"
#include "cli/vmm_choice.h"
#include "launcher/mounts.h"
#include "launcher/privileges.h"
#include "vmm/jailed_vmm.h"

namespace airlock::cli {
namespace {

// Each sandbox takes a few descriptors, and each of its streams one more.
void allow_many_files() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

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

void print_progress(std::string_view line) { fmt::print(stderr, "{}\n", printable(line)); }

Result<std::unique_ptr<Host>> Host::prepare(const HostOptions& options, Purpose purpose,
                                            const Progress& progress) {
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
  host->builds_ = vmms;
  host->node_.images_directory = images;
  host->node_.disk_reserve = options.disk_reserve_mib * kMiB;
  // Only a server stores snapshots. Without their key the others cannot tell what those need, and remove
  // nothing.
  auto key = (purpose == Purpose::kServe ? ensure_master_key : read_master_key)(data_dir, options.master_key);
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
  TRY(host->node_.images, purpose == Purpose::kInspect ? image::load(images) : image::prepare(wanted));
  TRY(host->api_key_, ensure_api_key(data_dir));

  allow_many_files();
  choice.programs.holder = sha256(data_dir.native());
  choice.programs.gateway = gateway_program();
  TRY(launcher::Connection connection, launcher::fork_launcher(choice.programs, host->lock_));
  host->launcher_.emplace(std::move(connection));
  for (const std::string_view program : {gateway_program(), guest_agent()}) release_pages(program);
  return host;
}

Result<> Host::drop_privileges() {
  ::umask(077);
  if (::chdir("/") < 0) return errno_error("leave the working directory");
  TRY(launcher::drop_privileges(launcher::kServerUid));
  return launcher::forbid_typing();
}

Task<Result<std::unique_ptr<node::LocalNode>>> Host::open_node(Clock& clock, Workers& workers) {
  const vmm::Context context{
      .launcher = *launcher_, .clock = clock, .workers = workers, .patience = patience_};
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
