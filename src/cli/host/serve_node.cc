// `airlock serve --role node`, wired together.
#include <unistd.h>

#include "base/log.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "cli/host/node_id.h"
#include "cli/host/serving.h"
#include "http/server.h"
#include "link/leaseholder.h"
#include "link/service.h"

namespace airlock::cli {
namespace {

constexpr Duration kCollectionInterval = 10min;
constexpr size_t kLongestName = 253;

class WatchdogTether final : public link::Tether {
 public:
  WatchdogTether(launcher::Lease& lease, Clock& clock) : lease_{lease}, clock_{clock} {}

  Duration now() const override { return launcher::Lease::now(); }
  Duration end() const override { return lease_.end(); }
  Task<Result<>> forfeit() override { return lease_.forfeit(clock_); }

  // With no watchdog, a lease would promise what nothing enforces.
  Task<Result<>> extend_to(Duration end) override {
    if (const Result<> watched = lease_.check_watchdog(); !watched) {
      log::error("{}; start the server again", watched.error().message);
      ::_exit(1);
    }
    CO_TRY(lease_.extend_to(end));
    co_return co_await lease_.wait_until_thawed(clock_);
  }

 private:
  launcher::Lease& lease_;
  Clock& clock_;
};

class NodeServer {
 public:
  NodeServer(const Executor& executor, const ServeOptions& options, Host& host, const link::Trust& trust,
             link::Leaseholder::Options holder)
      : executor_{executor},
        options_{options},
        host_{host},
        trust_{trust},
        identity_{holder.identity},
        signals_{catch_stop_signals(executor)},
        tether_{host.lease(), clock_},
        leaseholder_{clock_, trust, tether_, with_callbacks(std::move(holder))} {}

  Task<Result<>> run(Fd listener, Fd health_listener) {
    std::optional<http::Server> health;
    if (health_listener) {
      health.emplace(executor_, clock_, std::move(health_listener),
                     http::Service{.handle = std::bind_front(&NodeServer::answer_probe, this)});
    }
    TaskGroup background{executor_};
    background.spawn(exit_with_the_launcher(host_));
    background.spawn(give_memory_back());
    background.spawn(leaseholder_.run());
    background.spawn(collect_when_chosen());

    // Half an adoption is not to be left behind, so a signal waits for that.
    Result<> outcome = co_await first_of(wait_for_lease(), until_signalled());
    if (!is_stopping_) outcome = co_await start(std::move(listener));
    if (outcome && !is_stopping_) outcome = co_await until_signalled();

    if (health) co_await health->stop();
    if (service_) co_await service_->stop();
    co_await background.cancel_and_join();
    if (node_) co_await node_->close();
    co_return outcome;
  }

 private:
  link::Leaseholder::Options with_callbacks(link::Leaseholder::Options holder) {
    holder.describe = std::bind_front(&NodeServer::describe_abilities, this);
    holder.on_renewal = [this](const link::Verdict& verdict, bool had_lapsed) {
      verdict_ = verdict;
      if (!service_) return;
      service_->notice_epochs(verdict.epochs);
      if (had_lapsed) service_->cut_sessions();  // So that the guests' clocks are set.
    };
    return holder;
  }

  Task<Result<>> wait_for_lease() {
    co_await leaseholder_.wait_until_in_force();
    co_return Result<>{};
  }

  Task<Result<>> start(Fd listener) {
    CO_TRY(node_, co_await host_.open_node(clock_, workers_));
    CO_TRY(info_, co_await node_->info());
    if (info_.isolation == Isolation::kQemuEmulated && !options_.allow_emulation) {
      co_return fail(Code::kForbidden,
                     "guests can only be emulated here, which is for development; pass --allow-emulation to "
                     "join a cluster anyway");
    }
    for (const std::string& reason : host_.passed_over()) log::warning("{}", reason);
    CO_TRY(const auto pool, pool_sizes(options_));
    CO_TRY(co_await node_->take_charge(pool));

    const auto scaled = [](uint64_t mib, double ratio) {
      return static_cast<uint64_t>(static_cast<double>(mib) * ratio);
    };
    performer_.emplace(*node_, scaled(info_.memory_mib, options_.memory_overcommit),
                       scaled(info_.disk_mib, options_.disk_overcommit));
    service_.emplace(executor_, clock_, trust_, std::move(listener), identity_.id, *performer_,
                     [this] { return leaseholder_.is_in_force(); });
    service_->notice_epochs(verdict_.epochs);
    log::info("serving on {} as node {} with isolation {}: {}, {}", identity_.address, identity_.name,
              name_of(info_.isolation), describe(info_.isolation), info_.vmm_version);
    leaseholder_.renew_soon();
    co_return Result<>{};
  }

  Task<std::optional<link::Abilities>> describe_abilities() {
    if (!performer_ || is_stopping_) co_return std::nullopt;
    const auto room = co_await performer_->room();
    if (!room) co_return std::nullopt;
    co_return link::Abilities{.isolation = info_.isolation,
                              .vmm_version = info_.vmm_version,
                              .compatibility = node_->compatibility(),
                              .base = info_.templates.front(),
                              .room = *room,
                              .cached_templates = node_->cached_templates()};
  }

  Task<> collect_when_chosen() {
    while (true) {
      co_await clock_.sleep(kCollectionInterval);
      if (!service_ || !verdict_.collects || !leaseholder_.is_in_force()) continue;
      const Result<> collected = co_await node_->collect_bucket();
      if (!collected) log::warning("free space in the bucket: {}", collected.error().message);
    }
  }

  Task<Result<>> answer_probe(http::Exchange& exchange) {
    const std::string& path = exchange.request().path;
    if (path != "/health" && path != "/health/ready" && path != "/health/live")
      return exchange.reply({.status = 404});
    const bool is_well = path == "/health/live" || (service_ && leaseholder_.is_in_force());
    return exchange.reply({.status = is_well ? 200 : 503,
                           .headers = {{"Content-Type", "application/json"}},
                           .body = is_well ? R"({"status":"ok"})" : R"({"status":"unavailable"})"});
  }

  Task<Result<>> until_signalled() {
    log::info("stopping on signal {}; the sandboxes go on for as long as the lease lasts",
              co_await signals_.next());
    is_stopping_ = true;
    co_return Result<>{};
  }

  Executor executor_;
  const ServeOptions& options_;
  Host& host_;
  const link::Trust& trust_;
  link::Renewal identity_;
  Signals signals_;
  SystemClock clock_;
  Workers workers_{kWorkerThreads};
  WatchdogTether tether_;
  link::Leaseholder leaseholder_;
  link::Verdict verdict_;
  NodeInfo info_;
  bool is_stopping_ = false;
  std::unique_ptr<node::LocalNode> node_;
  std::optional<link::Performer> performer_;
  std::optional<link::Service> service_;
};

Task<std::optional<link::Abilities>> no_abilities() { co_return std::nullopt; }

// See Host::NodeRole.
Result<> only_keep_lease(link::Leaseholder::Options holder, Host& host) {
  TRY(holder.identity.id, ensure_node_id(host.state_directory()));
  TRY(const link::Trust trust, link::Trust::derive(host.master_key()));
  holder.describe = no_abilities;
  holder.on_renewal = [](const link::Verdict&, bool) {};
  Loop loop;
  SystemClock clock;
  WatchdogTether tether{host.lease(), clock};
  link::Leaseholder leaseholder{clock, trust, tether, std::move(holder)};
  loop.run(leaseholder.run());
  return {};
}

Result<std::string> choose_name(const ClusterOptions& cluster) {
  std::array<char, kLongestName + 1> host{};
  if (::gethostname(host.data(), kLongestName) < 0) return errno_error("read the host's name");
  std::string name = cluster.node_name.value_or(host.data());
  const auto is_fit = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
  };
  if (!name.empty() && name.size() <= kLongestName && std::ranges::all_of(name, is_fit)) return name;
  return fail(Code::kInvalid, "--node-name must be 1 to {} letters, digits, '-', '.' and '_'", kLongestName);
}

}  // namespace

Result<> run_node(const ServeOptions& options) {
  prepare_process(options);
  const ClusterOptions& cluster = options.cluster;
  if (cluster.controls.empty()) return fail(Code::kInvalid, "--role node needs --control");
  if (!cluster.bucket) return fail(Code::kInvalid, "--role node needs --bucket");
  link::Leaseholder::Options holder{.identity = {.report = {.version = AIRLOCK_VERSION}}};
  TRY(holder.identity.name, choose_name(cluster));
  for (const std::string& text : cluster.controls) {
    const auto replica = http::parse_endpoint(text);
    if (!replica) return while_doing("--control", replica.error());
    holder.replicas.push_back(*replica);
  }

  // A bad address should not have to wait for a set-up that takes minutes. Nor may the launcher inherit a
  // port.
  constexpr std::string_view kUsualPort = "0.0.0.0:8082";
  if (!find_server(options.host.data_dir).running) {
    TRY(const ClusterPort trial, ClusterPort::open(cluster, kUsualPort));
    holder.identity.address = trial.address;
  }
  const Host::NodeRole role{
      .bucket = {.url = *cluster.bucket,
                 .endpoint = cluster.s3_endpoint,
                 .region = cluster.s3_region,
                 .cache_bytes = cluster.bucket_cache_mib * kMiB},
      .uses_host_cgroups = cluster.uses_host_cgroups,
      .keep_lease_meanwhile = [&](Host& host) { std::ignore = only_keep_lease(holder, host); }};
  TRY(const auto host, Host::prepare(options.host, Host::Purpose::kServe, print_progress, role));
  TRY(ClusterPort port, ClusterPort::open(cluster, kUsualPort));
  holder.identity.address = port.address;
  auto health = cluster.health_listen ? http::listen(*cluster.health_listen) : http::Listener{};
  if (!health) return while_doing("--health-listen", health.error());
  const std::string url = "https://" + port.address;
  TRY(const Fd announcement, announce_server(options.host.data_dir, url, url));

  TRY(host->drop_privileges());
  TRY(holder.identity.id, ensure_node_id(host->state_directory()));
  TRY(host->open_bucket());
  TRY(const link::Trust trust, link::Trust::derive(host->master_key()));
  Loop loop;
  NodeServer server{loop.executor(), options, *host, trust, std::move(holder)};
  return loop.run(server.run(std::move(port.socket), std::move(health->socket)));
}

}  // namespace airlock::cli
