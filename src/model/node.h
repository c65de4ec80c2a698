// A machine that runs sandboxes, as the control plane sees it.
//
// Only values and byte streams cross this interface, so a node can be in this process or on another machine.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/stream.h"
#include "base/units.h"
#include "model/ids.h"
#include "model/isolation.h"
#include "model/resources.h"

namespace airlock {

// One life of a sandbox. The generation rises each time that the sandbox gets a new VM, so a late call
// meant for an earlier VM is refused with kNotFound.
struct SandboxRef {
  SandboxId id;
  uint64_t generation = 1;

  auto operator<=>(const SandboxRef&) const = default;
};

struct Template {
  std::string name;
  std::vector<std::string> aliases;
  std::string description;
  std::string digest;   // "sha256:" and 64 hex digits.
  Resources resources;  // The defaults.
  uint64_t size_bytes = 0;
  Time built_at;
};

struct NodeInfo {
  std::string id;
  Isolation isolation = Isolation::kQemuEmulated;
  std::string vmm_version;
  uint64_t memory_mib = 0;  // What the machine has, before any overcommit.
  uint64_t disk_mib = 0;    // Free for sandboxes' disks, likewise.
  std::vector<Template> templates;
};

struct SandboxLaunch {
  SandboxRef sandbox;
  std::string template_digest;
  Resources resources;
};

class Node {
 public:
  virtual ~Node() = default;

  virtual Task<Result<NodeInfo>> info() = 0;

  // Ends, within a deadline of its own, once a command could run: clock set, entropy fresh. On failure or
  // cancellation nothing is left. If the VM was at fault, the error has the detail `console`, which holds
  // its last lines.
  virtual Task<Result<>> create(SandboxLaunch launch) = 0;

  // A new connection to the sandbox's agent, made within a deadline. What comes back on it is the guest's,
  // and so hostile. When the VM ends, every read and write on its connections fails.
  virtual Task<Result<std::unique_ptr<Stream>>> dial(SandboxRef sandbox) = 0;

  // Waits until the VM has ended, for whatever reason, and says why, with `console` as for create.
  virtual Task<Error> wait_for_exit(SandboxRef sandbox) = 0;

  // Ends the VM and keeps the disk. The guest gets a short time to sync, but cannot hold this up.
  virtual Task<Result<>> stop(SandboxRef sandbox) = 0;

  // Ends the VM and removes the disk. Needs no agent, and succeeds if there is nothing to remove.
  virtual Task<Result<>> destroy(SandboxRef sandbox) = 0;

  // Every sandbox that has a disk here. After a restart, none of them has a VM.
  virtual Task<Result<std::vector<SandboxId>>> list() = 0;
};

}  // namespace airlock
