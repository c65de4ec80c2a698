#include "launcher/qemu.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "launcher/filter.h"
#include "launcher/link_rate.h"
#include "launcher/mounts.h"
#include "launcher/privileges.h"
#include "launcher/qemu_filter.h"
#include "launcher/spawn.h"
#include "model/links.h"

namespace airlock::launcher {
namespace {

// After the memory file, standard output and standard error.
enum Descriptor { kMonitorFd = 3, kSerialFd, kWorkloadTapFd, kAgentTapFd, kStateFd };
static_assert(kStateFd == kQemuStateFd);

// The devices and their order are part of every snapshot.
std::vector<std::string> command_line(const StartRequest& request) {
  const bool emulated = request.isolation == Isolation::kQemuEmulated;
  const Resources& size = request.resources;
  std::vector<std::string> line{"/qemu/qemu", "-nodefaults", "-no-user-config", "-no-reboot", "-S"};
  const auto add = [&](std::string option, std::string value) {
    line.push_back(std::move(option));
    line.push_back(std::move(value));
  };

  add("-name", request.life.id.text());
  add("-L", "/qemu");
  add("-display", "none");
  add("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
  add("-machine", "microvm,memory-backend=ram,mem-merge=off,dump-guest-core=off,suppress-vmdesc=on");
  // With the default interrupt controllers, a guest that is stopped on KVM in the middle of an interrupt
  // never gets another from that device after its restore.
  if (!emulated) add("-machine", "kernel-irqchip=on,ioapic2=off,rtc=on");
  add("-global", "migration.send-configuration=off");
  // With a thread for each vCPU, QEMU 7.2 can go on running its translation of code that another vCPU has
  // just patched. A booting kernel patches itself all the time, and then panics. One thread for all is no
  // cure for other guests, because a VM that is frozen then keeps waking up.
  const bool boots = request.start == Start::kBoot;
  add("-accel", emulated ? fmt::format("tcg,tb-size=64,thread={}", boots ? "single" : "multi") : "kvm");
  // Westmere is the quickest model to emulate that still runs programs built for x86-64-v2.
  add("-cpu", emulated ? "Westmere" : "host,-vmx,-svm");
  add("-smp", std::to_string(size.vcpu));
  add("-m", std::to_string(size.memory_mib));
  // Private, even for a boot: the pages that the process has copied are the guest's changes. There is no
  // balloon, which could punch holes in the file.
  add("-object",
      fmt::format("memory-backend-file,id=ram,size={}M,mem-path=/vm/memory,share=off", size.memory_mib));

  add("-chardev", fmt::format("socket,id=monitor,fd={},server=on,wait=off", +kMonitorFd));
  add("-mon", "chardev=monitor,mode=control");
  add("-add-fd", fmt::format("fd={},set=1", +kSerialFd));
  add("-chardev", "file,id=serial,path=/dev/fdset/1,append=on");
  add("-serial", "chardev:serial");

  add("-global", "virtio-mmio.force-legacy=off");
  const auto add_drive = [&](std::string_view name, std::string_view access) {
    add("-drive", fmt::format("id={0},if=none,format=raw,file=/vm/{0},file.locking=off,{1},"
                              "throttling.bps-total={2},throttling.iops-total={3}",
                              name, access, request.rates.disk_mib * kMiB, request.rates.disk_operations));
    add("-device", fmt::format("virtio-blk-device,drive={}", name));
  };
  add_drive("layer", "readonly=on");
  add_drive("disk", "werror=report");
  if (request.layers == Layers::kBaseAndRelease) add_drive("release", "readonly=on");
  for (const auto& [link, fd] :
       {std::pair{kWorkloadLink, kWorkloadTapFd}, std::pair{kAgentLink, kAgentTapFd}}) {
    add("-netdev", fmt::format("tap,id={},fd={}", link.tap, +fd));
    add("-device",
        fmt::format("virtio-net-device,netdev={},mac={:02x}", link.tap, fmt::join(link.guest_mac, ":")));
  }

  if (!boots) {
    add("-incoming", "defer");
    return line;
  }
  add("-kernel", "/vm/kernel");
  add("-initrd", "/vm/initramfs");
  // Calibrating the clock fails on a busy emulator, and the boot then hangs. An emulated CPU does not
  // speculate. QEMU 7.2's cmpxchg16b can put an earlier operand into the flags, which now and then makes the
  // kernel's allocator take a double fault.
  const std::string emulation =
      emulated
          ? fmt::format(" tsc_early_khz={} tsc=reliable mitigations=off clearcpuid=cx16", request.tsc_khz)
          : "";
  add("-append", fmt::format("{} reboot=t{}", kKernelArguments, emulation));
  return line;
}

class Qemu final : public Program {
 public:
  Qemu(Path builds, std::string filter) : builds_{std::move(builds)}, filter_{std::move(filter)} {}

  Result<> exec(const Cell& cell, const Path& root) const override {
    TRY(limit_link_rate(cell.request.rates.network_mib));
    TRY(attach_vm_files(cell, root));
    TRY(bind_read_only(builds_ / cell.request.build.name(), root / "qemu"));
    if (::symlink("qemu", (root / "lib64").c_str()) < 0) return errno_error("link the program loader");
    if (cell.request.isolation == Isolation::kQemuKvm) {
      TRY(make_device(root / "dev/kvm", makedev(10, 232), cell.uid));
    }
    TRY(enter_root(root));
    TRY(const Fd memory, open_file("/vm/memory", O_RDONLY));
    TRY(const Fd state, open_file("/vm/state", O_RDONLY));
    TRY(keep_only(std::array{memory.get(), cell.console.get(), cell.console.get(), cell.listener.get(),
                             cell.console.get(), cell.network.workload_tap.get(),
                             cell.network.agent_tap.get(), state.get()}));
    TRY(set_limit(RLIMIT_NOFILE, kMostOpenFiles));
    TRY(drop_privileges(cell.uid));
    TRY(load_filter(filter_));
    return execute(command_line(cell.request), {"LD_LIBRARY_PATH=/qemu", "QEMU_MODULE_DIR=/qemu"});
  }

  Result<Fd> connect(const Process&, uid_t, const Network& network) const override {
    return network.connect_to_control();
  }

 private:
  Path builds_;
  std::string filter_;
};

}  // namespace

Result<std::unique_ptr<Program>> make_qemu(Path builds) {
  TRY(std::string filter, compile_qemu_filter());
  return std::make_unique<Qemu>(std::move(builds), std::move(filter));
}

}  // namespace airlock::launcher
