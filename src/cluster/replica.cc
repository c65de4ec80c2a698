#include "cluster/replica.h"

#include "api/ingress/address.h"
#include "base/crypto.h"
#include "cluster/relayed.h"
#include "cluster/router.h"
#include "http/server.h"
#include "store/store.h"

namespace airlock::cluster {
namespace {

using control::Survey;

// Each request that another replica is passing on has a connection of its own, as has each node.
constexpr size_t kMostPeerConnections = 16'384;

Result<> check_master_key(store::Database& db, const std::string& master_key) {
  const std::string mark = hmac_sha256(master_key, "cluster");
  TRY(const std::string stored, store::settle_setting(db, "master_key", mark));
  if (stored == mark) return {};
  return fail(Code::kInvalid, "--master-key is not the key that this database's cluster has");
}

// A shard's view of the capacity is no use to anybody else.
void merge(std::vector<Survey>& all, std::vector<Survey> more) {
  for (Survey& survey : more) {
    if (survey.name == "airlock_capacity_bytes" || survey.name == "airlock_promised_bytes") continue;
    const auto same = std::ranges::find(all, survey.name, &Survey::name);
    if (same == all.end()) {
      all.push_back(std::move(survey));
    } else {
      std::ranges::move(survey.series, std::back_inserter(same->series));
    }
  }
}

std::vector<Survey> survey_nodes(const Roster& roster) {
  Survey nodes{"airlock_nodes", "Nodes of the cluster."};
  for (const NodeHealth health :
       {NodeHealth::kStarting, NodeHealth::kReady, NodeHealth::kSilent, NodeHealth::kLost}) {
    const auto count =
        std::ranges::count(roster.members(), health, [](const auto& entry) { return entry.second.health; });
    nodes.series.push_back({{{"health", std::string{name_of(health)}}}, static_cast<double>(count)});
  }
  const auto pools = [](uint64_t memory_mib, uint64_t disk_mib) {
    return std::vector<Survey::Series>{{{{"resource", "memory"}}, static_cast<double>(memory_mib) * kMiB},
                                       {{{"resource", "disk"}}, static_cast<double>(disk_mib) * kMiB}};
  };
  const NodeRoom room = roster.room();
  return {std::move(nodes),
          {"airlock_capacity_bytes", "What the open nodes may promise, with overcommit.",
           pools(room.memory_mib, room.disk_mib)},
          {"airlock_promised_bytes", "What they have promised to sandboxes and builders.",
           pools(room.promised_memory_mib, room.promised_disk_mib)}};
}

}  // namespace

struct Replica::Parts {
  Parts(const Executor& executor, Clock& clock, Workers& workers, link::Trust derived, Options& options,
        std::unique_ptr<store::Store> for_members, std::unique_ptr<store::Store> for_look_ups)
      : trust{std::move(derived)},
        members_store{std::move(for_members)},
        directory_store{std::move(for_look_ups)},
        roster{*members_store, clock, options.lease},
        means{executor,          clock,           workers,         roster,     trust, options.database,
              options.first_key, options.scratch, options.control, options.api},
        owners{*members_store, means, options.address},
        directory{*directory_store},
        signers{owners, means},
        router{directory, signers, owners, means},
        background{executor} {
    means.control.replica = {
        .nodes = &roster, .metrics = &metrics, .take_census = [this] { return take_census(); }};
  }

  Task<Result<>> handle_peer(http::Exchange& exchange) {
    const http::Request& request = exchange.request();
    if (request.headers.get(kRouteHeader)) co_return co_await router.handle_relayed(exchange);
    if (request.headers.get(kSignerHeader)) co_return co_await signers.answer(exchange);
    // One that is leaving will soon close its connections, and a request must not be on its way by then.
    if (request.path == http::Pool::kPingPath)
      co_return co_await exchange.reply({.status = is_leaving ? 503 : 204});
    if (request.method != "POST" || request.path != link::kRenewalPath)
      co_return co_await exchange.reply({.status = 404});
    const auto verdict = co_await renew(exchange);
    co_return co_await exchange.reply(verdict
                                          ? http::Response{.body = link::encode(*verdict)}
                                          : http::Response{.status = 503, .body = verdict.error().message});
  }

  Task<Result<link::Verdict>> renew(http::Exchange& exchange) {
    CO_TRY(const std::string body, co_await exchange.read_body(link::kLargestRenewal));
    CO_TRY(link::Renewal renewal, link::parse_renewal(body));
    co_return co_await roster.renew(std::move(renewal));
  }

  // Nothing for any other path. Readiness does not hang on the database: without that, streams still work.
  std::optional<Result<>> check_health(std::string_view path) const {
    if (path == "/health/live") return Result<>{};
    if (path != "/health" && path != "/health/ready") return std::nullopt;
    if (is_leaving) return control::shutting_down();
    if (path == "/health/ready") return Result<>{};
    if (!owners.outcome()) return owners.outcome();
    for (int shard = 0; shard < store::kShards; ++shard) {
      if (!owners.local(shard) && !owners.elsewhere(shard))
        return fail(Code::kUnavailable, "shard {} is between two owners", shard);
    }
    if (!roster.has_ready_node()) return fail(Code::kUnavailable, "no node is open and ready");
    return Result<>{};
  }

  Task<std::vector<Survey>> take_census() {
    std::vector<Survey> all = survey_nodes(roster);
    double owned = 0;
    for (int number = 0; number < store::kShards; ++number) {
      const auto shard = owners.local(number);
      if (!shard) continue;
      ++owned;
      merge(all, co_await shard->take_census());
    }
    all.push_back({"airlock_shards", "The shards that this replica owns.", {{{}, owned}}});
    co_return all;
  }

  // Or a client's request would be the one to find that the database had been away.
  Task<> keep_directory_connected() {
    while (true) {
      co_await means.clock.sleep(1s);
      std::ignore = co_await directory_store->read(&store::read_shards);
    }
  }

  link::Trust trust;
  std::unique_ptr<store::Store> members_store;
  std::unique_ptr<store::Store> directory_store;  // Apart, so that no flood of strangers delays a renewal.
  control::Metrics metrics;
  Roster roster;
  ShardMeans means;
  Owners owners;
  Directory directory;
  Signers signers;
  Router router;
  std::optional<http::Server> peers;
  bool is_leaving = false;
  TaskGroup background;
};

Replica::Replica(std::unique_ptr<Parts> parts) : parts_{std::move(parts)} {}
Replica::~Replica() = default;

Task<Result<std::unique_ptr<Replica>>> Replica::join(Clock& clock, Workers& workers, Options options) {
  const Executor executor = co_await boost::asio::this_coro::executor;
  const std::string& master_key = options.control.master_key;
  CO_TRY(link::Trust trust, link::Trust::derive(master_key));
  std::array<std::unique_ptr<store::Store>, 2> stores;
  for (auto& store : stores) {
    auto connected = co_await store::Store::connect(options.database, std::nullopt);
    if (!connected) co_return while_doing("--database", connected.error());
    store = *std::move(connected);
  }
  CO_TRY(co_await stores[0]->write(store::Survives::kPowerCut,
                                   [&](store::Database& db) { return check_master_key(db, master_key); }));

  auto parts = std::make_unique<Parts>(executor, clock, workers, std::move(trust), options,
                                       std::move(stores[0]), std::move(stores[1]));
  CO_TRY(co_await parts->roster.refresh());
  const http::Limits usual;
  parts->peers.emplace(
      executor, clock, std::move(options.listener),
      http::Service{.handle = std::bind_front(&Parts::handle_peer, parts.get()),
                    .refuse = &api::Api::refuse,
                    .passes_on = &api::Api::passes_on},
      http::Limits{.header_bytes = 2 * usual.header_bytes, .connections = kMostPeerConnections},
      parts->trust.server);
  parts->background.spawn(parts->roster.run());
  parts->background.spawn(parts->keep_directory_connected());
  parts->background.spawn(parts->owners.keep_reviewing());
  parts->background.spawn(parts->router.close_unused_connections());
  co_return std::unique_ptr<Replica>{new Replica{std::move(parts)}};
}

Task<Result<>> Replica::handle(http::Exchange& exchange) {
  const http::Request& request = exchange.request();
  const bool is_ours = !api::ingress::find_address(request.headers, parts_->means.api.domain)
                            .value_or(api::ingress::Address{});
  const bool only_reads = request.method == "GET" || request.method == "HEAD";
  const auto health = is_ours && only_reads ? parts_->check_health(request.path) : std::nullopt;
  if (!health) return parts_->router.handle(exchange);
  if (!*health)
    return exchange.reply(
        api::Api::refuse(503, {.code = Code::kUnavailable, .message = health->error().message}));
  return exchange.reply({.headers = {{"Content-Type", "application/json"}}, .body = R"({"status":"ok"})"});
}

Task<> Replica::leave() {
  parts_->is_leaving = true;
  return parts_->owners.leave();
}

Task<> Replica::close() {
  co_await parts_->peers.value().stop(/*grace=*/2s);
  co_await parts_->background.cancel_and_join();
}

}  // namespace airlock::cluster
