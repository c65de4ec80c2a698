#include "control/control.h"

#include <boost/asio/this_coro.hpp>

#include "base/log.h"
#include "store/housekeeping.h"
#include "store/store.h"

namespace airlock::control {
namespace {

constexpr Duration kSweepInterval = 1min;

// Whoever has waited for a build is about to create a sandbox from it.
constexpr Duration kTimeToUseABuild = 5s;

}  // namespace

Control::Control(const Executor& executor, std::shared_ptr<store::Store> store, Node& node, Clock& clock,
                 const NodeInfo& info, const Options& options)
    : store_{std::move(store)},
      replica_{options.replica},
      node_{node},
      clock_{clock},
      on_exit_{options.on_exit},
      audit_lifetime_{options.audit_lifetime},
      metrics_{replica_ ? *replica_->metrics : own_metrics_},
      tenants_{*store_, node, clock, metrics_, replica_ ? replica_->owns : nullptr},
      keys_{executor, *store_, clock},
      audit_log_{executor, *store_},
      events_{*store_},
      snapshots_{executor, *store_, node, clock},
      collector_{executor, *store_, node, clock, options.builds.cache_bytes},
      uploads_{executor, options.database.parent_path() / "uploads", clock, options.uploads},
      templates_{*store_, clock, collector_, builds_, info},
      sandboxes_{executor,
                 {*store_, node, clock, snapshots_, tenants_, events_, metrics_},
                 templates_,
                 builds_,
                 info,
                 options.admission,
                 options.master_key},
      builds_{executor,       sandboxes_.fleet(),      templates_,      uploads_, collector_,
              options.builds, options.builder_program, options.built_in},
      secrets_{sandboxes_.fleet()},
      networks_{sandboxes_.fleet()},
      session_records_{*store_, clock},
      sweeper_{executor} {
  sandboxes_.fleet().grants.set_platform(options.platform);
}

Control::~Control() = default;

Task<Result<std::unique_ptr<Control>>> Control::start(Node& node, Clock& clock, Options options) {
  const Executor executor = co_await boost::asio::this_coro::executor;
  if (!options.store) {
    CO_TRY(options.store, co_await store::Store::open(options.database));
  }
  CO_TRY(const NodeInfo info, co_await node.info());
  std::unique_ptr<Control> control{new Control{executor, options.store, node, clock, info, options}};
  CO_TRY(co_await control->tenants_.load());
  CO_TRY(co_await control->keys_.load());
  if (!options.replica) CO_TRY(co_await control->snapshots_.report_unknown());  // A bucket is too large.
  CO_TRY(co_await control->uploads_.recover());
  CO_TRY(co_await control->builds_.recover());
  CO_TRY(co_await control->sandboxes_.recover());
  control->snapshots_.start();
  control->sweeper_.spawn(control->sweep_forever());
  control->sweeper_.spawn(control->sweep_builds_forever());
  co_return control;
}

Task<Result<>> Control::shut_down(std::optional<OnExit> instead) {
  co_await sweeper_.cancel_and_join();
  co_await keys_.shut_down();
  co_await audit_log_.shut_down();
  co_await builds_.shut_down();
  co_await uploads_.shut_down();
  const Result<> outcome = co_await sandboxes_.shut_down(instead.value_or(on_exit_));
  co_await snapshots_.shut_down();
  co_await collector_.shut_down();
  co_return outcome;
}

// What an operator asks of a shard may be about a tenant that another has just made.
Task<Result<ApiKey>> Control::authenticate(std::string secret) {
  Result<ApiKey> key = keys_.authenticate(secret);
  if (key || !replica_ || replica_->owns(default_tenant())) co_return key;
  CO_TRY(ApiKey visitor, co_await keys_.authenticate_visitor(std::move(secret)));
  CO_TRY(co_await tenants_.refresh());
  co_return visitor;
}

Task<std::vector<Survey>> Control::take_census(std::optional<TenantId> only) {
  if (replica_ && !only) return replica_->take_census();
  return control::take_census(sandboxes_.fleet(), std::move(only));
}

void Control::notice_machines(const NodeInfo& info, const NodeRoom& room) {
  templates_.notice_the_nodes(info.templates);
  sandboxes_.fleet().isolation = info.isolation;
  sandboxes_.fleet().admission.notice_room(room.free_memory_mib(), room.free_disk_mib());
}

Task<> Control::wait_until_idle() {
  co_await sandboxes_.wait_until_idle();
  while (!builds_.is_idle()) {
    co_await builds_.wait_until_idle();
    co_await clock_.sleep(kTimeToUseABuild);
    co_await sandboxes_.wait_until_idle();
  }
}

// The end of a sandbox or a snapshot may have left a release to collect.
Task<> Control::sweep_builds_forever() {
  while (true) {
    collector_.collect_soon();
    co_await builds_.sweep();
    co_await uploads_.sweep();
    co_await clock_.sleep(kSweepInterval);
  }
}

// Requests get their turn between two batches.
Task<> Control::sweep_forever() {
  while (true) {
    const auto erased = co_await store_->write(
        store::Survives::kCrash,
        [this, now = clock_.now()](store::Database& db) { return store::sweep(db, now, audit_lifetime_); });
    if (!erased) log::warning("erase expired records: {}", erased.error().message);
    if (erased.value_or(false)) continue;
    co_await clock_.sleep(kSweepInterval);
    if (replica_) std::ignore = co_await tenants_.refresh();  // For Tenants::are_several.
  }
}

}  // namespace airlock::control
