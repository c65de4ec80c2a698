// A virtual machine monitor, whichever one it is.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>

#include "base/duplex.h"
#include "base/extents.h"
#include "base/files.h"
#include "model/ids.h"
#include "model/resources.h"
#include "model/vmm_identity.h"

namespace airlock::vmm {

// The mode of a file that a VM writes. Its VMM's uid is not known beforehand, so what keeps others out is
// the directory, which only the server may enter; the jail is given the file alone.
inline constexpr mode_t kVmWritable = 0666;

struct Machine {
  SandboxRef life;
  Resources resources;
  Path kernel;
  Path initramfs;
  Path layer;  // Read-only.
  Path disk;
  Path release;  // Another read-only drive, or empty. A restore must have the drives of its capture.

  // Called once the jail exists. The guest does not run until the task that this gives has succeeded.
  std::function<Task<Result<>>()> on_jailed;
};

// Offsets in a guest's memory are those of its memory file. Both block, and any thread may call them.
using MemoryReader = std::function<Result<>(uint64_t offset, std::span<char> buffer)>;
using MemoryWriter = std::function<Result<>(uint64_t offset, std::string_view data)>;

// A guest at one instant, but for its disk.
struct Snapshot {
  std::string build;  // Of the VMM that captured it.
  std::string state;  // The CPUs and devices.
  Path memory;        // Sparse.

  // Writes the pages that differ from `memory`. Only for a Vmm that takes_patches().
  std::function<Task<Result<>>(MemoryWriter)> patch;
};

struct Capture {
  std::string state;
  Extents changed;    // Holds every page that differs from the memory file, or after a boot from zeros.
  MemoryReader read;  // Good while the VM stays frozen.
};

// Where in its VMM's address space a guest's memory lies. It is learnt before the guest runs, and cannot be
// later.
struct Region {
  uint64_t address = 0;
  Extent extent;

  bool operator==(const Region&) const = default;
};
using MemoryMap = std::vector<Region>;

// Dropping a Vm that is not kept kills it, and its jail is removed in the background.
class Vm {
 public:
  virtual ~Vm() = default;

  // From now on the VM outlives this object and the server. Vmm::adopt takes its memory map.
  virtual Result<> keep() = 0;
  virtual const MemoryMap& memory_map() const = 0;

  // Both may be repeated. A VMM that fails either is killed.
  virtual Task<Result<>> freeze() = 0;
  virtual Task<Result<>> thaw() = 0;

  // The VM must be frozen, and can go on afterwards, even if this fails for want of space.
  virtual Task<Result<Capture>> capture() = 0;

  // How much of the host's disk a capture may take up.
  virtual uint64_t bytes_to_capture() const = 0;

  virtual Task<Result<Duration>> cpu_time() = 0;

  // Neither needs anything from the guest or the VMM. stop() also waits until the jail is gone.
  virtual void kill() = 0;
  virtual Task<> stop() = 0;

  // Connects to the agent, with no deadline of its own. The stream fails once the VM has ended.
  virtual Task<Result<std::unique_ptr<Duplex>>> dial() = 0;

  // Likewise, to a port of the guest's eth0. port_not_open if it refuses.
  virtual Task<Result<std::unique_ptr<Duplex>>> dial_port(uint16_t port) = 0;

  // Waits until the VM has ended, and says why. If the launcher ends first, that is never known.
  virtual Task<Error> wait_for_exit() = 0;

  // `error`, with the last lines of the console as its detail `console`.
  virtual Error with_console(Error error) const = 0;
};

// No call has a deadline of its own, but each fails if the VMM ends or stops answering.
class Vmm {
 public:
  virtual ~Vmm() = default;

  virtual const VmmIdentity& identity() const = 0;

  // Changes with anything that makes it better to boot a template afresh.
  virtual const std::string& fingerprint() const = 0;

  // kConflict, with the reason, unless memory that `other` captured can be restored here.
  virtual Result<> check_loadable(const VmmIdentity& other) const = 0;

  // Whether changed pages can be written into a new VM. If not, they have to be in its memory file.
  virtual bool takes_patches() const = 0;

  // Returns once the guest's kernel is starting. Makes a file at `scratch`, which may then be removed.
  virtual Task<Result<std::unique_ptr<Vm>>> boot(Machine machine, Path scratch) = 0;

  // Returns once the guest is running. The VM cannot change the memory file, and shares its clean pages with
  // the other VMs that come from it.
  virtual Task<Result<std::unique_ptr<Vm>>> restore(Machine machine, Snapshot from) = 0;

  // The VM that an earlier server kept, frozen or not, on whichever VMM it has. Null if there is none.
  virtual Task<Result<std::unique_ptr<Vm>>> adopt(SandboxRef life, Isolation level, Resources size,
                                                  MemoryMap map) = 0;

  // The door of a VM's gateway, or of a new one that takes its place. See launcher/client.h.
  virtual Task<Result<Fd>> find_gateway(SandboxRef life) = 0;
  virtual Task<Result<Fd>> replace_gateway(SandboxRef life) = 0;

  // Kills the kept VMs that have not been adopted.
  virtual Task<Result<>> end_unadopted() = 0;

  // Removes the earlier builds of VMMs, but for those named.
  virtual Task<Result<>> remove_builds_but(std::set<std::string> needed) = 0;
};

}  // namespace airlock::vmm
