#include "control/templates/step_cache.h"

#include "control/templates/collector.h"
#include "store/layers.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;

StepCache::Pin pin_disk(Collector::Pin layer, CachedDisk disk) {
  const auto both =
      std::make_shared<std::pair<Collector::Pin, CachedDisk>>(std::move(layer), std::move(disk));
  return {both, &both->second};
}

}  // namespace

struct StepCache::Capture {
  std::string key;
  std::shared_ptr<const SandboxRef> builder;
  CaptureRequest request;
  RunDefaults defaults;
  std::optional<Result<Pin>> outcome;
};

Task<Mutex::Lock> StepCache::take_turn(TenantId tenant, std::string key) {
  return turns_.lock(key + tenant.name);
}

Task<Result<StepCache::Pin>> StepCache::find(TenantId tenant, std::string key) {
  const Mutex::Lock lock = co_await collector_.hold_off();
  CO_TRY(auto step, co_await store_.read([&](Database& db) { return store::find_step(db, tenant, key); }));
  if (!step) co_return nullptr;
  co_return pin_disk(
      collector_.pin_layer(tenant, step->layer),
      {.id = step->layer, .size_bytes = step->size_bytes, .defaults = std::move(step->defaults)});
}

Task<Result<StepCache::Pin>> StepCache::capture(TenantId tenant, std::string key,
                                                std::shared_ptr<const SandboxRef> builder,
                                                std::optional<SnapshotId> like, RunDefaults defaults) {
  const CaptureRequest request{.sandbox = *builder,
                               .tenant = std::move(tenant),
                               .id = SnapshotId::random(),
                               .like = like,
                               .disk_only = true};
  const auto job =
      std::make_shared<Capture>(std::move(key), std::move(builder), request, std::move(defaults));
  captures_.spawn(see_through(job));
  while (!job->outcome) co_await captured_.wait();
  co_return *std::move(job->outcome);
}

Task<> StepCache::see_through(std::shared_ptr<Capture> job) {
  job->outcome = co_await take(*job);
  job->builder.reset();
  captured_.notify_all();
  collector_.collect_soon();
}

// If this fails, or the server does, the layer has a row but no step, and so is collected.
Task<Result<StepCache::Pin>> StepCache::take(const Capture& job) {
  const CaptureRequest& request = job.request;
  const Collector::Pin layer = collector_.pin_layer(request.tenant, request.id);
  CO_TRY(co_await store_.write(Survives::kPowerCut, [&](Database& db) {
    return store::insert_layer(db, request.tenant, request.id);
  }));
  CO_TRY(const SnapshotSize size, co_await node_.capture(request));
  CO_TRY(co_await store_.write(Survives::kCrash, [&](Database& db) -> Result<> {
    TRY(store::complete_layer(db, request, size));
    return store::put_step(db, request.tenant, job.key, request.id, job.defaults);
  }));
  co_return pin_disk(collector_.pin_layer(request.tenant, request.id),
                     {.id = request.id, .size_bytes = size.logical_bytes, .defaults = job.defaults});
}

Task<Result<std::optional<std::string>>> StepCache::find_note(TenantId tenant, std::string key) {
  CO_TRY(auto note, co_await store_.read([&](Database& db) { return store::find_note(db, tenant, key); }));
  if (note) collector_.pin({store::StockId::Kind::kNote, tenant, key});
  co_return note;
}

Task<Result<>> StepCache::put_note(TenantId tenant, std::string key, std::string text) {
  if (text.size() > kLongestNote)
    co_return fail(Code::kTooLarge, "the build cache takes notes of at most {} MiB", kLongestNote / kMiB);
  co_return co_await store_.write(Survives::kCrash, [&, now = clock_.now()](Database& db) {
    return store::put_note(db, tenant, key, text, now);
  });
}

}  // namespace airlock::control
