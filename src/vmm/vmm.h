// A virtual machine monitor, whichever one it is.
#pragma once

#include <memory>
#include <string>

#include "base/files.h"
#include "base/stream.h"
#include "model/ids.h"
#include "model/isolation.h"
#include "model/resources.h"

namespace airlock::vmm {

// The mode of a file that a VM writes. Its VMM's uid is not known beforehand, so what keeps others out is
// the directory, which only the server may enter; the jail is given the file alone.
inline constexpr mode_t kVmWritable = 0666;

struct Machine {
  SandboxId id;
  Resources resources;
  Path kernel;
  Path initramfs;
  Path layer;  // Read-only.
  Path disk;
};

// A guest at one instant, but for its disk.
struct Snapshot {
  Path memory;  // Sparse.
  Path state;   // The CPUs and devices.
};

// Dropping a Vm kills it, and its jail is removed in the background.
class Vm {
 public:
  virtual ~Vm() = default;

  virtual Task<Result<>> freeze() = 0;

  // Completes the snapshot that boot() was given. The VM must be frozen. The files are not synced, and the
  // VMM can write them until it has stopped.
  virtual Task<Result<>> capture() = 0;

  // Kills the VM and waits until its jail is gone. Needs nothing from the guest or the VMM.
  virtual Task<> stop() = 0;

  // Connects to the agent, with no deadline of its own. The stream fails once the VM has ended.
  virtual Task<Result<std::unique_ptr<Stream>>> dial() = 0;

  // Waits until the VM has ended, and says why.
  virtual Task<Error> wait_for_exit() = 0;

  // `error`, with the last lines of the console as its detail `console`.
  virtual Error with_console(Error error) const = 0;
};

struct Identity {
  Isolation isolation = Isolation::kQemuEmulated;
  std::string version;  // For people.

  // A snapshot loads only where this is the same: the VMM's build and the machine that it presents.
  std::string fingerprint;
};

// Neither call has a deadline of its own, but both fail if the VMM ends or stops answering.
class Vmm {
 public:
  virtual ~Vmm() = default;

  virtual const Identity& identity() const = 0;

  // Returns once the guest's kernel is starting. Creates the files of `into`, for a later capture().
  virtual Task<Result<std::unique_ptr<Vm>>> boot(Machine machine, Snapshot into) = 0;

  // Returns once the guest is running. The VM cannot change `from`, and shares its clean pages with the
  // other VMs that come from it.
  virtual Task<Result<std::unique_ptr<Vm>>> restore(Machine machine, Snapshot from) = 0;
};

}  // namespace airlock::vmm
