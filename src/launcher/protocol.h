// What the server may ask of the launcher: an id, some numbers, and files that it has opened itself.
//
// Both ends are one program, forked, so the messages are plain structs. The launcher does not trust them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/ids.h"
#include "model/isolation.h"
#include "model/rates.h"
#include "model/resources.h"

namespace airlock::launcher {

// One installed copy of a VMM.
struct Build {
  enum class Program : uint32_t { kFirecracker, kQemu };

  static std::optional<Build> parse(std::string_view name);
  std::string name() const;  // Of its directory.
  bool operator==(const Build&) const = default;

  Program program = Program::kQemu;
  uint64_t number = 0;
};

enum class Start : uint32_t { kBoot, kRestore };
enum class Layers : uint32_t { kBase, kBaseAndRelease };  // The read-only drives.

struct StartRequest {
  SandboxRef life;
  Build build;
  Isolation isolation = Isolation::kQemuEmulated;
  Start start = Start::kBoot;
  Layers layers = Layers::kBase;
  Resources resources;
  RateLimits rates;
  uint32_t tsc_khz = 0;  // An emulated guest cannot measure its own clock rate.
};

// Why a request is outside what any sandbox may have, if it is.
Result<> validate(const StartRequest& request);

// See the methods of Launcher. All but a start use only the field of `subject` that those take.
struct Request {
  enum class Verb : uint32_t {
    kStart,
    kAdopt,
    kEndUnadopted,
    kRemoveBuild,
    kFindGateway,
    kReplaceGateway,
    kEndGateway
  };

  Verb verb = Verb::kStart;
  StartRequest subject;

  // Only for kEndGateway, which must work when either side is out of descriptors. So it alone brings no
  // socket for its reply, which is this number, on the connection itself.
  uint64_t serial = 0;
};

// The refusal of a request about the gateway of a life whose jail has ended.
inline constexpr std::string_view kNoSuchJail = "there is no such jail";

// The descriptors that come with a start, in order. The VMM finds each under /vm, with the access that the
// descriptor has. Beside them is /vm/state, a file in memory through which the device state goes in and out.
enum VmFile : size_t { kKernel, kInitramfs, kLayer, kDisk, kMemory, kRelease, kVmFileCount };
inline constexpr std::array<std::string_view, kVmFileCount> kVmFileNames{"kernel", "initramfs", "layer",
                                                                         "disk",   "memory",    "release"};

// The last is only for a VM that has that drive.
constexpr size_t count_files(Layers layers) { return layers == Layers::kBase ? kRelease : kVmFileCount; }

// The descriptors that come back.
enum JailEnd : size_t {
  kRequests,  // Takes a JailRequest.
  kFate,      // Takes a Fate, and gives one Ending, once the process and its cgroup are gone.
  kConsole,   // The serial port, and whatever the VMM prints.
  kJailEndCount
};

// A jail that has not been kept is also killed when the server lets go of it, or dies.
enum class Fate : uint8_t { kKill, kKeep };

enum class JailRequest : uint8_t {
  kControl,  // Gives the VMM's control connection.
  kSocket,   // Gives a TCP socket, not yet connected, in the jail's network namespace.
  kInsides,  // Gives one descriptor for each Inside. Refused until the process has given up root.
};

enum Inside : size_t {
  kStateFile,     // /vm/state.
  kMemoryFile,    // /vm/memory, to read.
  kAddressSpace,  // The rest are the process's mem, pagemap, maps and stat.
  kPageMap,
  kMappings,
  kUsage,
  kInsideCount
};

struct Ending {
  bool has_status = false;  // Only its parent learns how a process ended, and an adopted one has another.
  int32_t exit_code = 0;
  int32_t signal = 0;
  bool out_of_memory = false;
};

// The guest kernel's arguments under every VMM. A panic or a reboot ends the VM.
inline constexpr std::string_view kKernelArguments = "console=ttyS0 quiet panic=-1 pci=off no_timer_check";

// /vm/state, for a QEMU that cannot restore from a file by its name.
inline constexpr int kQemuStateFd = 7;

}  // namespace airlock::launcher
