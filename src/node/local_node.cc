#include "node/local_node.h"

#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <array>

#include "base/log.h"

namespace airlock::node {
namespace {

// Sizes, and not what is free: a server that starts on a full disk must admit sandboxes once there is room.
Result<NodeInfo> measure_machine(const Path& directory) {
  struct sysinfo memory{};
  struct statvfs disk{};
  std::array<char, 256> name{};
  if (::sysinfo(&memory) < 0 || ::statvfs(directory.c_str(), &disk) < 0 ||
      ::gethostname(name.data(), name.size() - 1) < 0) {
    return errno_error("measure this machine");
  }
  return NodeInfo{.id = name.data(),
                  .memory_mib = memory.totalram * memory.mem_unit / kMiB,
                  .disk_mib = disk.f_blocks * disk.f_frsize / kMiB};
}

}  // namespace

Template LocalNode::base_template() const {
  return {.name = "base",
          .aliases = {"seed"},
          .description = "Debian 13 with Python, Node, git and a C compiler",
          .digest = "sha256:" + context_.images.base_layer.digest,
          .resources = kDefaultResources,
          .size_bytes = context_.images.base_layer.size_bytes,
          .built_at = context_.images.built_at};
}

Task<Result<NodeInfo>> LocalNode::info() {
  CO_TRY(NodeInfo info, co_await context_.workers.run([&] { return measure_machine(lives_directory_); }));
  info.isolation = vmm_->identity().isolation;
  info.vmm_version = vmm_->identity().version;
  info.templates = {base_template()};
  co_return info;
}

Task<SandboxId> LocalNode::reserve(std::string template_digest, Resources resources) {
  if (template_digest == base_template().digest) template_digest.clear();
  const auto id = disk_.low() ? std::nullopt : pool_.reserve(template_digest, resources);
  co_return id ? *id : SandboxId::random();
}

Task<Starter::Started> LocalNode::start(SandboxLaunch launch) {
  const SandboxRef ref = launch.sandbox;
  if (const auto* const from = std::get_if<FromSnapshot>(&launch.origin)) {
    co_return co_await starter_.from_snapshot(launch, *from);
  }
  if (const auto* const from = std::get_if<FromDisk>(&launch.origin)) {
    CO_TRY(const auto earlier, find({.id = ref.id, .generation = from->generation}));
    if (earlier->has_vm()) co_return fail(Code::kConflict, "the disk of {} is in use", ref.id.text());
    CO_TRY(Record record, earlier->record());
    co_return co_await starter_.from_disk(std::move(launch), std::move(record), earlier->disk());
  }
  const Kind kind = kind_of(launch);
  if (!kind.release && launch.template_digest != base_template().digest) {
    co_return fail(Code::kNotFound, "this node has no template {}", launch.template_digest);
  }
  // One that has died while it waited is simply replaced.
  const auto pooled = launch.is_builder ? nullptr : pool_.claim(ref, kind);
  if (pooled && co_await pooled->unpark(launch.grant)) {
    log::debug("{} came from the pool", ref.id.text());
    co_return pooled;
  }
  co_return co_await starter_.from_template(std::move(launch));
}

Task<Result<>> LocalNode::prepare(TenantId tenant, std::string digest, Resources resources,
                                  ReleaseImage release, Output output) {
  const Kind kind{
      .size = resources,
      .release = {{.tenant = std::move(tenant), .digest = std::move(digest), .image = std::move(release)}}};
  if (const auto base = co_await bases_.get(kind, output); !base) {
    // Of a guest that has died, nothing else says why.
    for (const auto& [key, value] : base.error().details) {
      if (key == "console" && output && !value.empty()) output(value + '\n');
    }
    co_return Failure{base.error()};
  }
  CO_TRY(co_await bases_.share(kind));
  pool_.note_prepared(kind);
  co_return Result<>{};
}

Task<Result<>> LocalNode::create(SandboxLaunch launch) {
  const SandboxRef ref = launch.sandbox;
  if (lives_.contains(ref)) co_return fail(Code::kAlreadyExists, "{} exists already", directory_name(ref));
  CO_TRY(const auto instance, co_await start(launch));
  // A builder stays a draft, which is how it ends with the server.
  if (!launch.is_builder) {
    CO_TRY(co_await instance->publish(lives_directory_ / directory_name(ref)));
    pool_.note_created(kind_of(launch));
  }
  lives_[ref] = instance;
  if (disk_.low()) heed_disk(instance);
  co_return Result<>{};
}

Result<std::shared_ptr<Instance>> LocalNode::find(SandboxRef sandbox) const {
  const auto entry = lives_.find(sandbox);
  if (entry == lives_.end()) return fail(Code::kNotFound, "this node has nothing of {}", sandbox.id.text());
  return entry->second;
}

Task<Result<std::unique_ptr<Stream>>> LocalNode::dial(SandboxRef sandbox) {
  CO_TRY(const auto instance, find(sandbox));
  co_return co_await instance->dial();
}

Task<Result<std::unique_ptr<Duplex>>> LocalNode::dial_port(SandboxRef sandbox, uint16_t port) {
  CO_TRY(const auto instance, find(sandbox));
  co_return co_await instance->dial_port(port);
}

Task<Error> LocalNode::wait_for_exit(SandboxRef sandbox) {
  const auto instance = find(sandbox);
  co_return instance ? co_await (*instance)->wait_for_exit() : instance.error();
}

Task<Result<>> LocalNode::set_grant(SandboxRef sandbox, egress::Grant grant) {
  const auto instance = find(sandbox);
  co_return instance ? co_await (*instance)->set_grant(std::move(grant)) : Result<>{};
}

Task<std::vector<egress::Decision>> LocalNode::take_decisions(SandboxRef sandbox) {
  const auto instance = find(sandbox);
  co_return instance ? co_await (*instance)->take_decisions() : std::vector<egress::Decision>{};
}

Task<Result<>> LocalNode::wait_for_decisions(SandboxRef sandbox) {
  CO_TRY(const auto instance, find(sandbox));
  co_return co_await instance->wait_for_decisions();
}

Task<Result<Duration>> LocalNode::cpu_time(SandboxRef sandbox) {
  CO_TRY(const auto instance, find(sandbox));
  co_return co_await instance->cpu_time();
}

Task<Result<>> LocalNode::pause(SandboxRef sandbox) {
  CO_TRY(const auto instance, find(sandbox));
  co_return co_await instance->pause();
}

Task<Result<>> LocalNode::resume(SandboxRef sandbox) {
  CO_TRY(const auto instance, find(sandbox));
  co_return co_await instance->resume();
}

Task<Result<SnapshotSize>> LocalNode::capture(CaptureRequest request) {
  CO_TRY(const auto instance, find(request.sandbox));
  if (request.replaces) CO_TRY(co_await snapshots_.remove({request.tenant, request.id}));
  co_return co_await instance->capture(std::move(request), snapshots_);
}

Task<Result<>> LocalNode::stop(SandboxRef sandbox) {
  CO_TRY(const auto instance, find(sandbox));
  co_return co_await instance->stop();
}

Task<Result<>> LocalNode::destroy(SandboxRef sandbox) {
  pool_.claim(sandbox, {});
  const auto instance = find(sandbox);
  if (instance) CO_TRY(co_await (*instance)->destroy());
  lives_.erase(sandbox);
  co_return Result<>{};
}

Task<Result<std::vector<Life>>> LocalNode::list() {
  std::vector<Life> lives;
  lives.reserve(lives_.size());
  for (const auto& [ref, instance] : lives_) {
    if (!instance->is_published()) continue;
    const auto record = instance->record();
    lives.push_back({ref, instance->has_vm(), record ? record->description.resources : Resources{}});
  }
  co_return lives;
}

Task<Result<>> LocalNode::check_room(StoredSnapshot snapshot, size_t restores) {
  CO_TRY(const auto opened, co_await snapshots_.open(std::move(snapshot)));
  co_return co_await context_.workers.run([&] { return opened->check_room(restores); });
}

Task<Result<>> LocalNode::verify_snapshot(StoredSnapshot snapshot) {
  CO_TRY(const auto opened, co_await snapshots_.open_uncached(snapshot));
  auto verified = co_await context_.transfers.run([&] { return opened->read_all(); });
  if (verified) verified = co_await starter_.check_dependencies(*opened, snapshot.tenant);
  co_return verified ? verified : opened->cannot("verify", verified.error());
}

// The recipes go first: after a crash, nothing would tell that they had lost their layer.
Task<Result<>> LocalNode::remove_snapshot(StoredSnapshot snapshot) {
  pool_.withdraw(snapshot.id);
  CO_TRY(const bool had_bases, co_await bases_.forget(snapshot.id));
  CO_TRY(co_await snapshots_.remove(snapshot));
  if (co_await layers_.forget(snapshot) || had_bases) background_.spawn(evict_after(snapshot.id));
  co_return Result<>{};
}

}  // namespace airlock::node
