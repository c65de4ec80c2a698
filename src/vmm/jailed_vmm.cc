#include "vmm/jailed_vmm.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "vmm/jailed_vm.h"

namespace airlock::vmm {
namespace {

using launcher::Start;

Result<Fd> open_snapshot_file(const Path& path, Start start) {
  if (start == Start::kRestore) return open_file(path, O_RDONLY);
  TRY(Fd file, open_file(path, O_RDWR | O_CREAT | O_EXCL));
  if (::fchmod(file.get(), kVmWritable) < 0) return errno_error("set the mode of {}", path.native());
  return file;
}

Result<std::vector<Fd>> open_files(const Machine& machine, const Snapshot& snapshot, Start start) {
  std::vector<Fd> files(launcher::kVmFileCount);
  TRY(files[launcher::kKernel], open_file(machine.kernel, O_RDONLY));
  TRY(files[launcher::kInitramfs], open_file(machine.initramfs, O_RDONLY));
  TRY(files[launcher::kLayer], open_file(machine.layer, O_RDONLY));
  TRY(files[launcher::kDisk], open_file(machine.disk, O_RDWR));
  TRY(files[launcher::kMemory], open_snapshot_file(snapshot.memory, start));
  TRY(files[launcher::kState], open_snapshot_file(snapshot.state, start));
  return files;
}

class JailedVmm final : public Vmm {
 public:
  JailedVmm(Context context, Driver driver) : context_{context}, driver_{std::move(driver)} {}

  const Identity& identity() const override { return driver_.identity; }

  Task<Result<std::unique_ptr<Vm>>> boot(Machine machine, Snapshot into) override {
    return launch(std::move(machine), std::move(into), Start::kBoot);
  }

  Task<Result<std::unique_ptr<Vm>>> restore(Machine machine, Snapshot from) override {
    return launch(std::move(machine), std::move(from), Start::kRestore);
  }

 private:
  Task<Result<std::unique_ptr<Vm>>> launch(Machine machine, Snapshot snapshot, Start start) {
    const launcher::StartRequest request{.id = machine.id,
                                         .isolation = driver_.identity.isolation,
                                         .start = start,
                                         .resources = machine.resources,
                                         .rates = driver_.rates,
                                         .tsc_khz = driver_.tsc_khz};
    const auto open_all = [&] { return open_files(machine, snapshot, start); };
    CO_TRY(auto files, co_await context_.workers.run(open_all));
    CO_TRY(auto jail, co_await context_.launcher.start(request, std::move(files)));
    auto vm = std::make_unique<JailedVm>(co_await boost::asio::this_coro::executor, context_.clock,
                                         context_.patience, std::move(jail));
    CO_TRY(co_await vm->start(driver_, request));
    co_return vm;
  }

  Context context_;
  Driver driver_;
};

}  // namespace

std::unique_ptr<Vmm> make_jailed_vmm(Context context, Driver driver) {
  return std::make_unique<JailedVmm>(context, std::move(driver));
}

}  // namespace airlock::vmm
