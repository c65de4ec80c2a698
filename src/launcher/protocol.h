// What the server may ask of the launcher: an id, some numbers, and files that it has opened itself.
//
// Both ends are one program, forked, so the messages are plain structs. The launcher does not trust them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "model/ids.h"
#include "model/isolation.h"
#include "model/rates.h"
#include "model/resources.h"

namespace airlock::launcher {

enum class Start : uint32_t { kBoot, kRestore };

struct StartRequest {
  SandboxId id;
  Isolation isolation = Isolation::kQemuEmulated;
  Start start = Start::kBoot;
  Resources resources;
  RateLimits rates;
  uint32_t tsc_khz = 0;  // An emulated guest cannot measure its own clock rate.
};

// Why a request is outside what any sandbox may have, if it is.
Result<> validate(const StartRequest& request);

// The descriptors that come with a StartRequest, in order. The VMM finds each under /vm, with the access
// that the descriptor has.
enum VmFile : size_t { kKernel, kInitramfs, kLayer, kDisk, kMemory, kState, kVmFileCount };
inline constexpr std::array<std::string_view, kVmFileCount> kVmFileNames{"kernel", "initramfs", "layer",
                                                                         "disk",   "memory",    "state"};

// The descriptors that come back.
enum JailEnd : size_t {
  kRequests,  // Takes a JailRequest. Closing it kills the jail.
  kEnding,    // Gives one Ending, once the process and its cgroup are gone.
  kConsole,   // The serial port, and whatever the VMM prints.
  kJailEndCount
};

// Each is answered with one descriptor.
enum class JailRequest : uint8_t {
  kControl,  // The VMM's control connection. Given once.
  kSocket,   // A TCP socket, not yet connected, in the jail's network namespace.
};

struct Ending {
  int32_t exit_code = 0;
  int32_t signal = 0;
  bool out_of_memory = false;
};

// The guest kernel's arguments under every VMM. A panic or a reboot ends the VM.
inline constexpr std::string_view kKernelArguments = "console=ttyS0 quiet panic=-1 pci=off no_timer_check";

// Where QEMU finds the device state to restore.
inline constexpr int kQemuStateFd = 7;

}  // namespace airlock::launcher
