// `airlock serve --role control`, wired together.
#include <sys/stat.h>
#include <unistd.h>

#include "api/api.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/host/master_key.h"
#include "cli/host/server_egress.h"
#include "cli/host/serving.h"
#include "cluster/replica.h"
#include "http/server.h"
#include "launcher/privileges.h"
#include "node/disk_guard.h"

namespace airlock::cli {
namespace {

Result<std::string> read_first_key(const Path& file) {
  const auto content = read_file(file, kKiB);
  if (!content) return while_doing("--api-key-file", content.error());
  std::string key{trim(*content)};
  if (key.starts_with("alk_") && control::hash_of_key(key)) return key;
  return fail(Code::kInvalid,
              "--api-key-file must hold alk_ and 64 hex digits, as from: echo alk_$(openssl rand -hex 32)");
}

// Apart from all that a node has, so that one machine can be both with one data directory.
Result<Path> make_scratch(const Path& data_dir) {
  Path scratch = std::filesystem::absolute(data_dir / "replica");
  TRY(make_directories(scratch));
  const Path uploads = scratch / "shards";
  TRY(make_directory(uploads, 0700));
  if (::geteuid() == 0 && ::lchown(uploads.c_str(), launcher::kServerUid, launcher::kServerUid) < 0) {
    return errno_error("hand over {}", uploads.native());
  }
  if (::chdir(uploads.c_str()) < 0) return errno_error("enter {}", uploads.native());
  return scratch;
}

Task<Result<>> serve_until_signalled(const ServeOptions& options, cluster::Replica::Options settings,
                                     Front front) {
  const Executor executor = co_await boost::asio::this_coro::executor;
  Signals signals = catch_stop_signals(executor);
  SystemClock clock;
  Workers workers{kWorkerThreads};
  const node::DiskGuard disk{std::bind_front(node::free_bytes, settings.scratch),
                             options.host.disk_reserve_mib * kMiB, clock, workers};
  settings.control.uploads.check_room = std::bind_front(&node::DiskGuard::check_room, &disk);
  const std::string address = settings.address;
  CO_TRY(const auto replica, co_await cluster::Replica::join(clock, workers, std::move(settings)));

  http::Server http{executor,
                    clock,
                    std::move(front.listener.socket),
                    {.handle = std::bind_front(&cluster::Replica::handle, replica.get()),
                     .refuse = &api::Api::refuse,
                     .passes_on = &api::Api::passes_on},
                    {},
                    front.tls};
  TaskGroup background{executor};
  background.spawn(give_memory_back());
  log::info("serving on {} as a replica, which the cluster reaches at {}", front.url.text(), address);
  for (const std::string& warning : front.warnings) log::warning("{}", warning);

  log::info("stopping on signal {}", co_await signals.next());
  co_await replica->leave();
  co_await http.stop(/*grace=*/2s);
  co_await replica->close();
  co_await background.cancel_and_join();
  co_return Result<>{};
}

}  // namespace

Result<> run_replica(const ServeOptions& options) {
  prepare_process(options);
  const ClusterOptions& cluster = options.cluster;
  if (!cluster.database) return fail(Code::kInvalid, "--role control needs --database");
  if (!options.host.master_key) return fail(Code::kInvalid, "--role control needs --master-key");
  if (!cluster.api_key_file) return fail(Code::kInvalid, "--role control needs --api-key-file");
  if (!options.host.egress.blocked.empty()) log::warning("--block holds only on the nodes that are given it");

  cluster::Replica::Options settings{.database = *cluster.database,
                                     .lease = std::chrono::seconds{cluster.lease_seconds}};
  TRY(settings.first_key, read_first_key(*cluster.api_key_file));
  TRY(egress::Platform platform, make_platform(options.host.egress));
  TRY(settings.control, control_options(options, std::move(platform)));
  TRY(settings.control.master_key, read_master_key(options.host.data_dir, options.host.master_key));
  const SystemClock clock;
  TRY(const FrontPlan plan, FrontPlan::make(options.front, clock.now()));
  TRY(ClusterPort port, ClusterPort::open(cluster, "0.0.0.0:8081"));
  settings.listener = std::move(port.socket);
  settings.address = std::move(port.address);

  ServeOptions apart = options;
  auto scratch = make_scratch(options.host.data_dir);
  if (!scratch) return while_doing("--data-dir", scratch.error());
  apart.host.data_dir = *scratch;
  settings.scratch = ".";  // Which works even if the way there is closed to this user.
  TRY(Front front, Front::open(apart, plan, settings.control.master_key, clock));
  settings.api = api_options(options, front);

  ::umask(077);
  if (::geteuid() == 0) TRY(launcher::drop_privileges(launcher::kServerUid));
  TRY(launcher::forbid_typing());
  Loop loop;
  return loop.run(serve_until_signalled(options, std::move(settings), std::move(front)));
}

}  // namespace airlock::cli
