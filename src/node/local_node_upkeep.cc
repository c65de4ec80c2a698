// What the node does unasked: opening, proving that a guest runs, adopting, evicting and closing.
#include <sys/sysinfo.h>

#include <algorithm>

#include "base/log.h"
#include "node/local_node.h"
#include "node/sharing.h"

namespace airlock::node {
namespace {

Result<Record> read_record(const Path& file) {
  TRY(const std::string text, read_file(file, kLongestRecord));
  auto record = parse_record(text);
  if (!record) return while_doing("read " + file.native(), record.error());
  return record;
}

// `step` is a method of Instance.
Task<> try_to(std::string doing, std::shared_ptr<Instance> instance, Task<Result<>> (Instance::*step)()) {
  const auto done = co_await std::invoke(step, *instance);
  if (!done) log::warning("{} {}: {}", doing, instance->ref().id.text(), done.error().message);
}

}  // namespace

LocalNode::LocalNode(const Executor& executor, const Settings& settings,
                     std::unique_ptr<snapshot::Blobs> blobs, std::unique_ptr<vmm::Vmm> vmm, Clock& clock,
                     Workers& workers)
    : lives_directory_{settings.directory / "lives"},
      vmm_{std::move(vmm)},
      own_store_{std::move(blobs), settings.master_key},
      sharing_{settings.bucket ? std::make_unique<Sharing>(settings.bucket, settings.master_key) : nullptr},
      bulk_{std::clamp<size_t>(get_nprocs(), 4, 16)},
      scratch_{executor, settings.directory / "scratch", bulk_},
      disk_{std::bind_front(free_bytes, lives_directory_), settings.disk_reserve, clock, workers},
      context_{.executor = executor,
               .egress = settings.egress,
               .images_directory = settings.images_directory,
               .earlier_images_directory = settings.directory / "images",
               .layers_directory = settings.directory / "layers",
               .images = settings.images,
               .vmm = *vmm_,
               .clock = clock,
               .workers = workers,
               .bulk = bulk_,
               .lookups = sharing_ ? sharing_->lookups() : workers,
               .transfers = sharing_ ? sharing_->transfers() : bulk_,
               .scratch = scratch_,
               .disk = disk_,
               .sharing = sharing_.get()},
      snapshots_{executor, context_, sharing_ ? sharing_->snapshots() : own_store_},
      layers_{context_, snapshots_},
      bases_{context_, settings.directory / "bases", layers_,
             [this]() -> Result<std::set<std::string>> {
               TRY(snapshot::Dependencies needed, dependencies());
               return std::move(needed.bases);
             }},
      starter_{context_, bases_, layers_, snapshots_},
      pool_{executor, clock, std::bind_front(&Starter::for_pool, &starter_)},
      background_{executor} {}

LocalNode::~LocalNode() = default;

Task<Result<std::unique_ptr<LocalNode>>> LocalNode::open(Settings settings, std::unique_ptr<vmm::Vmm> vmm,
                                                         Clock& clock, Workers& workers) {
  CO_TRY(auto blobs, co_await workers.run([&]() -> Result<std::unique_ptr<snapshot::Blobs>> {
    for (const char* const name : {"bases", "layers", "lives"})
      TRY(make_directory(settings.directory / name, 0700));
    if (settings.bucket) TRY(make_directory(settings.directory / "images", 0700));
    TRY(sync_path(settings.directory));
    return snapshot::open_directory_blobs(settings.directory / "snapshots");
  }));
  std::unique_ptr<LocalNode> node{new LocalNode{co_await boost::asio::this_coro::executor, settings,
                                                std::move(blobs), std::move(vmm), clock, workers}};
  auto opened = co_await node->scratch_.open();
  if (opened) opened = co_await node->layers_.open();
  if (opened) opened = co_await node->load_lives();
  if (opened) opened = co_await node->prove();
  if (opened) co_return node;
  co_await node->close();
  co_return Failure{opened.error()};
}

bool LocalNode::has_lives(const Path& directory) {
  return !list_directory(directory / "lives").value_or(std::vector<std::string>{}).empty();
}

Task<Result<>> LocalNode::load_lives() {
  CO_TRY(const auto names, co_await context_.workers.run([&] { return list_directory(lives_directory_); }));
  for (const std::string& name : names) {
    const auto ref = parse_directory_name(name);
    if (!ref) continue;
    const Path directory = lives_directory_ / name;
    auto record = co_await context_.workers.run([&] { return read_record(directory / kRecordFile); });
    // Without the record the VM could not be adopted, and would be killed.
    if (!record && record.error().code == Code::kUnsupported) co_return Failure{record.error()};
    lives_[*ref] = std::make_shared<Instance>(context_, *ref, std::move(record), directory, bases_, layers_);
  }
  co_return Result<>{};
}

Task<Result<>> LocalNode::prove() {
  const auto base = co_await bases_.get({.size = kDefaultResources});
  if (const auto shared = co_await bases_.share_all(); !shared) {
    log::warning("the base is not yet shared: {}", shared.error().message);
  }
  auto proved = base ? co_await try_a_guest() : Failure{base.error()};
  if (base && !proved && proved.error().code != Code::kNoSpace) {
    log::warning("the stored base does not run, so it is booted again: {}", proved.error().message);
    CO_TRY(co_await bases_.forget(kDefaultResources));
    proved = co_await try_a_guest();
  }
  if (proved || proved.error().code != Code::kNoSpace) co_return proved;
  // A server that has sandboxes must start on a full disk too, or nobody could delete them.
  const auto stored = co_await context_.workers.run([&] { return own_store_.list(); });
  if (lives_.empty() && (!stored || stored->empty())) co_return proved;
  log::warning("no guest was tried: {}", proved.error().message);
  co_return Result<>{};
}

Task<Result<>> LocalNode::try_a_guest() {
  CO_TRY(const auto trial, co_await starter_.from_template(
                               {.sandbox = {.id = SandboxId::random()}, .resources = kDefaultResources}));
  co_return co_await trial->destroy();
}

Task<Result<>> LocalNode::take_charge(std::vector<PoolSize> pool) {
  for (const auto& [ref, instance] : lives_) background_.spawn(try_to("adopt", instance, &Instance::adopt));
  co_await background_.join();
  CO_TRY(co_await vmm_->end_unadopted());
  if (sharing_) {
    // Every build of the VMM stays: any snapshot in the bucket might need it, and no other node have it.
    background_.spawn(follow_bucket());
  } else if (const auto removed = co_await remove_unneeded_builds(); !removed) {
    log::warning("earlier builds of the VMM are kept: {}", removed.error().message);
  }
  snapshots_.collect();
  background_.spawn(evict());
  background_.spawn(guard_disk());
  for (const PoolSize& size : pool) pool_.fill(size);
  co_return Result<>{};
}

Result<snapshot::Dependencies> LocalNode::dependencies() {
  TRY(snapshot::Dependencies needed, own_store_.dependencies());
  if (!needed.complete) return fail(Code::kConflict, "a snapshot cannot be read, and might need them");
  return needed;
}

Task<Result<>> LocalNode::remove_unneeded_builds() {
  CO_TRY(snapshot::Dependencies needed, co_await bulk_.run([&] { return dependencies(); }));
  for (const auto& [ref, instance] : lives_) {
    if (instance->has_vm()) needed.vmm_builds.insert(instance->record()->description.memory->vmm.build);
  }
  co_return co_await vmm_->remove_builds_but(std::move(needed.vmm_builds));
}

Task<> LocalNode::guard_disk() {
  while (true) {
    co_await disk_.wait_for_change();
    if (disk_.low()) log::error("{}", disk_.too_low().error().message);
    if (!disk_.low()) log::info("the host's disk has room again, so sandboxes go on");
    for (const auto& [ref, instance] : lives_) heed_disk(instance);
  }
}

void LocalNode::heed_disk(std::shared_ptr<Instance> instance) {
  background_.spawn(try_to("hold", std::move(instance), &Instance::heed_disk));
}

Task<> LocalNode::evict() {
  for (const auto& evicted : {co_await bases_.evict(), co_await layers_.evict()}) {
    if (!evicted) log::warning("old bases and layers are kept: {}", evicted.error().message);
  }
}

// Whatever holds a release's base holds its layer too.
Task<> LocalNode::evict_after(SnapshotId layer) {
  co_await layers_.wait_until_unpinned(layer);
  co_await evict();
}

Task<> LocalNode::close() {
  co_await background_.cancel_and_join();
  co_await pool_.close();
  lives_.clear();
  co_await snapshots_.finish_collecting();
  co_await scratch_.wait_for_removals();
}

}  // namespace airlock::node
