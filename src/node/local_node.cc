#include "node/local_node.h"

#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <array>

#include "base/defer.h"
#include "base/log.h"
#include "node/guest_setup.h"

namespace airlock::node {
namespace {

constexpr Duration kResumeLimit = 60s;
constexpr Duration kDialLimit = 30s;
constexpr Duration kLastSyncLimit = 10s;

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
                  .disk_mib = disk.f_bavail * disk.f_frsize / kMiB};
}

}  // namespace

LocalNode::LocalNode(Settings settings, std::unique_ptr<vmm::Vmm> vmm, Clock& clock, Workers& workers)
    : settings_{std::move(settings)},
      vmm_{std::move(vmm)},
      clock_{clock},
      workers_{workers},
      bases_{{.directory = settings_.directory / "bases",
              .images_directory = settings_.images_directory,
              .images = settings_.images},
             *vmm_,
             clock,
             workers} {}

Task<Result<std::unique_ptr<LocalNode>>> LocalNode::open(Settings settings, std::unique_ptr<vmm::Vmm> vmm,
                                                         Clock& clock, Workers& workers) {
  for (const char* const name : {"bases", "disks"}) {
    CO_TRY(co_await workers.run([&] { return make_directory(settings.directory / name, 0700); }));
  }
  std::unique_ptr<LocalNode> node{new LocalNode{std::move(settings), std::move(vmm), clock, workers}};
  CO_TRY(co_await node->bases_.get(kDefaultResources));
  if (const auto proved = co_await node->prove(); !proved) {
    log::warning("the stored base does not run, so it is booted again: {}", proved.error().message);
    CO_TRY(co_await node->bases_.discard(kDefaultResources));
    CO_TRY(co_await node->prove());
  }
  co_return node;
}

Task<Result<>> LocalNode::prove() {
  // Always the id of all zeros, so that one trial clears up after another that was cut short.
  const SandboxLaunch trial{
      .sandbox = {}, .template_digest = base_template().digest, .resources = kDefaultResources};
  CO_TRY(co_await destroy(trial.sandbox));
  CO_TRY(co_await create(trial));
  co_return co_await destroy(trial.sandbox);
}

Template LocalNode::base_template() const {
  return {.name = "base",
          .aliases = {"seed"},
          .description = "Debian 13 with Python, Node, git and a C compiler",
          .digest = "sha256:" + settings_.images.base_layer.digest,
          .resources = kDefaultResources,
          .size_bytes = settings_.images.base_layer.size_bytes,
          .built_at = settings_.images.built_at};
}

Task<Result<NodeInfo>> LocalNode::info() {
  CO_TRY(NodeInfo info, co_await workers_.run([&] { return measure_machine(disks()); }));
  info.isolation = vmm_->identity().isolation;
  info.vmm_version = vmm_->identity().version;
  info.templates = {base_template()};
  co_return info;
}

Task<Result<>> LocalNode::create(SandboxLaunch launch) {
  if (launch.template_digest != base_template().digest) {
    co_return fail(Code::kNotFound, "this node has no template {}", launch.template_digest);
  }
  const SandboxId id = launch.sandbox.id;
  if (running_.contains(id)) co_return fail(Code::kAlreadyExists, "{} has a VM already", id.text());
  CO_TRY(auto base, co_await bases_.get(launch.resources));

  CO_TRY(co_await workers_.run([&] { return copy_sparse(base->disk(), disk_of(id), vmm::kVmWritable); }));
  // On the loop, as a cancelled task cannot wait for a worker; the disk is nearly empty.
  Defer discard{[&] { ::unlink(disk_of(id).c_str()); }};
  CO_TRY(auto vm, co_await restore(launch, *base));
  // The guest's fsync makes the disk's content durable, but not its name.
  CO_TRY(co_await workers_.run([&] { return sync_path(disks()); }));
  discard.dismiss();
  running_[id] = std::make_shared<Running>(launch.sandbox.generation, std::move(base), std::move(vm));
  co_return Result<>{};
}

Task<Result<std::unique_ptr<vmm::Vm>>> LocalNode::restore(SandboxLaunch launch, Base base) {
  const SandboxId id = launch.sandbox.id;
  CO_TRY(auto vm, co_await vmm_->restore(bases_.machine(id, launch.resources, disk_of(id)), base.snapshot()));
  const auto resumed = co_await with_deadline(clock_, kResumeLimit, "wait for the agent",
                                              resume_guest(*vm, clock_, id.uuid.hex().substr(0, 12)));
  if (resumed) co_return vm;
  co_await vm->stop();
  co_return Failure{vm->with_console(resumed.error())};
}

Result<std::shared_ptr<LocalNode::Running>> LocalNode::find(SandboxRef sandbox) const {
  const auto entry = running_.find(sandbox.id);
  if (entry == running_.end() || entry->second->generation != sandbox.generation) {
    return fail(Code::kNotFound, "{} has no VM", sandbox.id.text());
  }
  return entry->second;
}

Task<Result<std::unique_ptr<Stream>>> LocalNode::dial(SandboxRef sandbox) {
  CO_TRY(const auto running, find(sandbox));
  co_return co_await with_deadline(clock_, kDialLimit, "connect to the sandbox's agent", running->vm->dial());
}

Task<Error> LocalNode::wait_for_exit(SandboxRef sandbox) {
  const auto running = find(sandbox);
  if (!running) co_return running.error();
  Error reason = co_await (*running)->vm->wait_for_exit();
  if (find(sandbox)) running_.erase(sandbox.id);
  co_return reason;
}

Task<Result<>> LocalNode::stop(SandboxRef sandbox) {
  CO_TRY(const auto running, find(sandbox));
  const auto synced =
      co_await with_deadline(clock_, kLastSyncLimit, "sync", sync_guest(*running->vm, clock_));
  if (!synced) log::warning("{} is stopped without a sync: {}", sandbox.id.text(), synced.error().message);
  co_await running->vm->stop();
  running_.erase(sandbox.id);
  co_return co_await workers_.run([&] { return sync_path(disk_of(sandbox.id)); });
}

Task<Result<>> LocalNode::destroy(SandboxRef sandbox) {
  if (running_.contains(sandbox.id)) {
    CO_TRY(const auto running, find(sandbox));
    co_await running->vm->stop();
    running_.erase(sandbox.id);
  }
  co_return co_await workers_.run([&] { return remove_tree(disk_of(sandbox.id)); });
}

Task<Result<std::vector<SandboxId>>> LocalNode::list() {
  CO_TRY(const auto names, co_await workers_.run([&] { return list_directory(disks()); }));
  std::vector<SandboxId> ids;
  for (const std::string& name : names) {
    if (const auto id = SandboxId::parse(name)) ids.push_back(*id);
  }
  co_return ids;
}

}  // namespace airlock::node
