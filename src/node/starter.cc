#include "node/starter.h"

#include <fcntl.h>
#include <unistd.h>

#include "node/guest_setup.h"
#include "node/sharing.h"
#include "node/steps.h"

namespace airlock::node {
namespace {

// Waits for ever after a success if `other` has not ended, so that a race ends with the last, or with a
// failure.
Task<> take_part(Task<Result<>> task, std::optional<Result<>>& own, const std::optional<Result<>>& other) {
  own = co_await std::move(task);
  if (*own && !other) co_await Notifier{}.wait();
}

Task<Result<>> make_durable(Workers& workers, Path directory, std::string record) {
  co_return co_await workers.run([&]() -> Result<> {
    TRY(const Fd file, open_file(directory / kRecordFile, O_WRONLY | O_CREAT | O_EXCL));
    TRY(write_all(file, record));
    for (const char* const name : {kDiskFile, kRecordFile, "."}) TRY(sync_path(directory / name));
    return {};
  });
}

Task<Result<>> patch(Workers& transfers, const OpenSnapshot& snapshot, vmm::MemoryWriter write) {
  co_return co_await transfers.run([&] { return snapshot.read_memory(write); });
}

Task<Result<>> nothing_to_do() { co_return Result<>{}; }

Task<Result<>> as_step(Steps& steps, std::string name, Task<Result<>> work) {
  CO_TRY(co_await std::move(work));
  steps.end(std::move(name));
  co_return Result<>{};
}

// This is awaited once the VMM is ready to run its guest.
Task<Result<>> wait_for_gateway(Steps& steps, Task<Result<>> granted) {
  steps.end("vmm");
  co_return co_await as_step(steps, "gateway", std::move(granted));
}

Task<Result<>> rehearse_and_resume(vmm::Vm& vm, Clock& clock, SandboxId id, agent::EgressRoot root,
                                   Startup startup) {
  CO_TRY(co_await rehearse(vm, clock, std::move(startup.rehearse)));
  co_return co_await resume_guest(vm, clock, id, std::move(root));
}

}  // namespace

Kind kind_of(const SandboxLaunch& launch) {
  Kind kind{.size = launch.resources};
  if (const auto* const from = std::get_if<FromTemplate>(&launch.origin); from && from->release) {
    kind.release = {.tenant = launch.tenant, .digest = launch.template_digest, .image = *from->release};
  }
  return kind;
}

struct Starter::Draft {
  Path disk() const { return *directory / kDiskFile; }
  snapshot::Description& about() { return record.description; }
  SandboxRef ref() const { return launch.sandbox; }

  SandboxLaunch launch;
  Record record;
  Scratch::Entry directory;
  Layers::Pin layer;
  Steps steps;
  Guest guest;
};

Task<Result<Starter::Draft>> Starter::begin(SandboxLaunch launch, snapshot::Description description) {
  const Steps steps{context_.clock, launch.sandbox.id};
  description.sandbox = launch.sandbox.id;
  if (context_.sharing != nullptr) CO_TRY(co_await context_.sharing->provide_images(context_, description));
  Layers::Pin layer;
  if (description.release) {
    CO_TRY(layer, co_await layers_.get({.tenant = launch.tenant, .id = *description.release}));
  }
  co_return Draft{.launch = std::move(launch),
                  .record = {.description = std::move(description)},
                  .directory = context_.scratch.take(),
                  .layer = std::move(layer),
                  .steps = steps};
}

// The gateway is set up while the VMM starts.
vmm::Machine Starter::machine_for(Draft& draft) const {
  draft.steps.end("disk");
  vmm::Machine machine = context_.machine(draft.ref(), draft.about(), draft.disk());
  machine.on_jailed = [this, &draft] {
    draft.steps.end("jail");
    draft.guest.gateway = context_.gateway(draft.ref(), Gateway::Origin::kStarted);
    return wait_for_gateway(draft.steps, draft.guest.gateway->set_first_grant(std::move(draft.launch.grant)));
  };
  return machine;
}

Task<Result<>> Starter::restore_template(Draft& draft, Kind kind) {
  CO_TRY(draft.guest.base, co_await bases_.get(std::move(kind)));
  const Base& base = *draft.guest.base;
  draft.about().memory = {.base = base.digest(), .vmm = context_.vmm.identity()};
  CO_TRY(std::string state, co_await context_.workers.run([&]() -> Result<std::string> {
    TRY(context_.disk.check_room(kMiB));
    TRY(make_directory(*draft.directory, 0700));
    TRY(copy_sparse(base.disk(), draft.disk(), vmm::kVmWritable));
    return read_file(base.state());
  }));
  vmm::Snapshot from{
      .build = context_.vmm.identity().build, .state = std::move(state), .memory = base.memory()};
  CO_TRY(draft.guest.vm, co_await context_.vmm.restore(machine_for(draft), std::move(from)));
  co_return Result<>{};
}

Task<Starter::Started> Starter::from_template(SandboxLaunch launch) {
  const Kind kind = kind_of(launch);
  CO_TRY(snapshot::Description description, co_await bases_.describe(kind));
  CO_TRY(Draft draft, co_await begin(std::move(launch), std::move(description)));
  CO_TRY(co_await restore_template(draft, kind));
  co_return co_await finish(
      draft, resume_guest(*draft.guest.vm, context_.clock, draft.ref().id, context_.egress_root()));
}

Task<Starter::Started> Starter::for_pool(SandboxRef ref, Kind kind) {
  const Kind::Release release = kind.release.value_or(Kind::Release{});
  CO_TRY(snapshot::Description description, co_await bases_.describe(kind));
  CO_TRY(Draft draft, co_await begin({.sandbox = ref, .tenant = release.tenant}, std::move(description)));
  CO_TRY(co_await restore_template(draft, kind));
  draft.guest.gateway->expect_policy();
  CO_TRY(auto instance,
         co_await finish(draft, rehearse_and_resume(*draft.guest.vm, context_.clock, ref.id,
                                                    context_.egress_root(), release.image.startup)));
  CO_TRY(co_await instance->park());
  co_return instance;
}

Result<> Starter::check_images(const snapshot::Description& description) const {
  for (const std::string& digest : {description.kernel, description.initramfs, description.layer}) {
    if (!file_exists(context_.image(digest))) return fail(Code::kInternal, "its image {} is missing", digest);
  }
  return {};
}

Task<Result<>> Starter::check_dependencies(const OpenSnapshot& snapshot, TenantId tenant) {
  const snapshot::Description& about = snapshot.description();
  if (context_.sharing != nullptr) CO_TRY(co_await context_.sharing->provide_images(context_, about));
  CO_TRY(co_await context_.workers.run([&] { return check_images(about); }));
  if (about.release) {
    CO_TRY(const auto layer, co_await snapshots_.open_uncached({.tenant = tenant, .id = *about.release}));
    CO_TRY(co_await context_.transfers.run([&] { return layer->read_all(); }));
  }
  if (!about.memory || about.memory->base.empty()) co_return Result<>{};
  co_return co_await bases_.verify_stored(std::move(tenant), about);
}

Task<Result<>> Starter::restore_memory(Draft& draft, const OpenSnapshot& snapshot) {
  const snapshot::Description::Memory& memory = *draft.about().memory;
  vmm::Snapshot from{.build = memory.vmm.build};
  CO_TRY(from.state, co_await context_.workers.run([&] { return snapshot.device_state(); }));
  if (draft.guest.base && context_.vmm.takes_patches()) {
    from.memory = draft.guest.base->memory();
    from.patch = std::bind_front(patch, std::ref(context_.transfers), std::cref(snapshot));
  } else {
    CO_TRY(draft.guest.memory, co_await snapshots_.merged_memory(snapshot, draft.guest.base));
    from.memory = *draft.guest.memory;
    draft.record.merged = co_await context_.workers.run([&] { return snapshot.changed_memory(); });
  }
  CO_TRY(draft.guest.vm, co_await context_.vmm.restore(machine_for(draft), std::move(from)));
  co_return Result<>{};
}

Task<Starter::Started> Starter::from_snapshot(SandboxLaunch launch, FromSnapshot origin) {
  const SandboxRef ref = launch.sandbox;
  CO_TRY(const auto snapshot, co_await snapshots_.open({.tenant = launch.tenant, .id = origin.id}));
  const auto& memory = snapshot->description().memory;
  const bool with_memory = memory && !origin.disk_only;
  Bases::Pin base;
  if (with_memory) {
    if (!memory->base.empty()) base = bases_.pin(memory->base);
    auto loadable = co_await context_.workers.run([&] { return context_.vmm.check_loadable(memory->vmm); });
    if (loadable && base) loadable = co_await bases_.provide(base, launch.tenant, snapshot->description());
    if (!loadable) co_return snapshot->cannot("load the memory of", loadable.error());
  }
  auto begun = co_await begin(std::move(launch), snapshot->description());
  if (!begun) co_return snapshot->cannot("restore", begun.error());
  Draft& draft = *begun;
  draft.guest.base = std::move(base);
  auto restored = co_await context_.transfers.run([&]() -> Result<> {
    TRY(check_images(draft.about()));
    TRY(make_directory(*draft.directory, 0700));
    return snapshot->make_disk(draft.disk(), vmm::kVmWritable);
  });
  if (restored && !with_memory) co_return co_await boot(std::move(draft));
  if (restored) restored = co_await restore_memory(draft, *snapshot);
  if (!restored) co_return snapshot->cannot("restore", restored.error());

  const auto renamed = snapshot->description().sandbox == ref.id ? std::nullopt : std::optional{ref.id};
  co_return co_await finish(draft,
                            resume_guest(*draft.guest.vm, context_.clock, renamed, context_.egress_root()));
}

Task<Starter::Started> Starter::from_disk(SandboxLaunch launch, Record earlier, Path disk) {
  CO_TRY(Draft draft, co_await begin(std::move(launch), std::move(earlier.description)));
  CO_TRY(co_await context_.workers.run([&]() -> Result<> {
    TRY(context_.disk.check_room(kMiB));
    TRY(make_directory(*draft.directory, 0700));
    if (::link(disk.c_str(), draft.disk().c_str()) < 0) return errno_error("link {}", disk.native());
    return {};
  }));
  co_return co_await boot(std::move(draft));
}

Task<Starter::Started> Starter::boot(Draft draft) {
  draft.about() = context_.renewed(draft.about());
  if (draft.launch.is_builder) {
    draft.about().resources.vcpu = draft.launch.resources.vcpu;
    draft.about().resources.memory_mib = draft.launch.resources.memory_mib;
  }
  draft.about().memory = {.vmm = context_.vmm.identity()};
  draft.guest.memory = context_.scratch.take();
  CO_TRY(draft.guest.vm, co_await context_.vmm.boot(machine_for(draft), *draft.guest.memory));
  co_return co_await finish(
      draft, greet_guest(*draft.guest.vm, context_.clock, draft.ref().id, context_.egress_root()));
}

// The host's syncs take place while the guest gets ready. It runs already, so it must not outlast the disk's
// reserve.
Task<Starter::Started> Starter::finish(Draft& draft, Task<Result<>> guest_is_ready) {
  draft.steps.end("load");
  vmm::Vm& vm = *draft.guest.vm;
  draft.record.memory_map = vm.memory_map();
  std::optional<Result<>> ready;
  std::optional<Result<>> durable;
  auto syncs = draft.launch.is_builder
                   ? nothing_to_do()
                   : make_durable(context_.workers, *draft.directory, to_text(draft.record));
  auto greeting = as_step(draft.steps, "agent", std::move(guest_is_ready));
  co_await race(take_part(first_of(std::move(greeting), context_.disk.until_low()), ready, durable),
                take_part(std::move(syncs), durable, ready));
  if (ready && *ready && durable && *durable) {
    draft.steps.end("sync");
    co_return std::make_shared<Instance>(context_, draft.ref(), std::move(draft.record),
                                         std::move(draft.directory), std::move(draft.guest),
                                         std::move(draft.layer));
  }
  co_await vm.stop();
  co_return Failure{durable && !*durable ? durable->error() : vm.with_console(ready.value().error())};
}

}  // namespace airlock::node
