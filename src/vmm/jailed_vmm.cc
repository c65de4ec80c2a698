#include "vmm/jailed_vmm.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "vmm/compatibility.h"
#include "vmm/firecracker/firecracker.h"
#include "vmm/jailed_vm.h"
#include "vmm/qemu/qemu.h"

namespace airlock::vmm {
namespace {

using launcher::Start;

const Dialect& dialect_of(Isolation level) {
  return level == Isolation::kFirecracker ? kFirecrackerDialect : kQemuDialect;
}

launcher::Layers layers_of(const Machine& machine) {
  return machine.release.empty() ? launcher::Layers::kBase : launcher::Layers::kBaseAndRelease;
}

Result<> make_empty_memory(const Path& path, const Resources& size) {
  TRY(const Fd file, open_file(path, O_WRONLY | O_CREAT | O_EXCL));
  if (::fchmod(file.get(), kVmWritable) < 0 ||
      ::ftruncate(file.get(), static_cast<off_t>(size.memory_mib * kMiB)) < 0) {
    return errno_error("make {}", path.native());
  }
  return {};
}

class JailedVmm final : public Vmm {
 public:
  JailedVmm(Context context, Driver driver, Path builds)
      : context_{std::move(context)}, driver_{std::move(driver)}, builds_{std::move(builds)} {}

  const VmmIdentity& identity() const override { return driver_.identity; }
  const std::string& fingerprint() const override { return driver_.fingerprint; }
  bool takes_patches() const override { return dialect_.takes_patches; }

  Result<> check_loadable(const VmmIdentity& other) const override {
    TRY(check_compatible(other, identity()));
    if (launcher::Build::parse(other.build) && file_exists(builds_ / other.build)) return {};
    return fail(Code::kConflict, "it was captured by a build of {} that is no longer here", other.version);
  }

  Task<Result<std::unique_ptr<Vm>>> boot(Machine machine, Path scratch) override {
    return launch(std::move(machine), {.build = identity().build, .memory = std::move(scratch)},
                  Start::kBoot);
  }

  Task<Result<std::unique_ptr<Vm>>> restore(Machine machine, Snapshot from) override {
    return launch(std::move(machine), std::move(from), Start::kRestore);
  }

  Task<Result<std::unique_ptr<Vm>>> adopt(SandboxRef life, Isolation level, Resources size,
                                          MemoryMap map) override {
    CO_TRY(auto jail, co_await context_.launcher.adopt(life));
    if (!jail) co_return nullptr;
    auto vm = std::make_unique<JailedVm>(co_await boost::asio::this_coro::executor, context_,
                                         dialect_of(level), size, *std::move(jail));
    CO_TRY(co_await vm->take_over(std::move(map)));
    co_return vm;
  }

  Task<Result<Fd>> find_gateway(SandboxRef life) override { return context_.launcher.find_gateway(life); }
  Task<Result<Fd>> replace_gateway(SandboxRef life) override {
    return context_.launcher.replace_gateway(life);
  }

  Task<Result<>> end_unadopted() override { return context_.launcher.end_unadopted(); }

  Task<Result<>> remove_builds_but(std::set<std::string> needed) override {
    CO_TRY(const auto names, co_await context_.workers.run([&] { return list_directory(builds_); }));
    for (const std::string& name : names) {
      const auto build = launcher::Build::parse(name);
      if (build && !needed.contains(name)) CO_TRY(co_await context_.launcher.remove_build(*build));
    }
    co_return Result<>{};
  }

 private:
  Result<std::vector<Fd>> open_files(const Machine& machine, const Path& memory, Start start) const {
    if (start == Start::kBoot) TRY(make_empty_memory(memory, machine.resources));
    const bool dumps = start == Start::kBoot && dialect_.dumps_booted_memory;
    std::vector<Fd> files(launcher::count_files(layers_of(machine)));
    TRY(files[launcher::kKernel], open_file(machine.kernel, O_RDONLY));
    TRY(files[launcher::kInitramfs], open_file(machine.initramfs, O_RDONLY));
    TRY(files[launcher::kLayer], open_file(machine.layer, O_RDONLY));
    TRY(files[launcher::kDisk], open_file(machine.disk, O_RDWR));
    TRY(files[launcher::kMemory], open_file(memory, dumps ? O_RDWR : O_RDONLY));
    if (!machine.release.empty()) {
      TRY(files[launcher::kRelease], open_file(machine.release, O_RDONLY));
    }
    return files;
  }

  Task<Result<std::unique_ptr<Vm>>> launch(Machine machine, Snapshot from, Start start) {
    const auto build = launcher::Build::parse(from.build);
    if (!build) co_return fail(Code::kInvalid, "{} is not a build of a VMM", from.build);
    const launcher::StartRequest request{.life = machine.life,
                                         .build = *build,
                                         .isolation = identity().isolation,
                                         .start = start,
                                         .layers = layers_of(machine),
                                         .resources = machine.resources,
                                         .rates = driver_.rates,
                                         .tsc_khz = driver_.tsc_khz};
    CO_TRY(auto files,
           co_await context_.workers.run([&] { return open_files(machine, from.memory, start); }));
    CO_TRY(auto jail, co_await context_.launcher.start(request, std::move(files)));
    auto vm = std::make_unique<JailedVm>(co_await boost::asio::this_coro::executor, context_, dialect_,
                                         machine.resources, std::move(jail));
    CO_TRY(co_await vm->start(request, std::move(from),
                              machine.on_jailed ? machine.on_jailed() : Task<Result<>>{}));
    co_return vm;
  }

  Context context_;
  Driver driver_;
  Path builds_;
  const Dialect& dialect_ = dialect_of(driver_.identity.isolation);
};

}  // namespace

std::unique_ptr<Vmm> make_jailed_vmm(Context context, Driver driver, Path builds) {
  return std::make_unique<JailedVmm>(std::move(context), std::move(driver), std::move(builds));
}

}  // namespace airlock::vmm
