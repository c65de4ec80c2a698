// What the host asks of a guest's agent before anybody else may.
#pragma once

#include "agent/client.h"
#include "model/node.h"
#include "vmm/vmm.h"

namespace airlock::node {

// Each call has a deadline of its own, and fails at once, with the reason, if the VM ends.

// After a restore: fresh entropy, no dead connections, the right time, and trust in `root`. A guest that has
// become a new sandbox is given that sandbox's id, for its host name.
Task<Result<>> resume_guest(vmm::Vm& vm, Clock& clock, std::optional<SandboxId> renamed,
                            agent::EgressRoot root);

// The same after an adoption, with less patience: a server that is starting waits for it.
Task<Result<>> rejoin_guest(vmm::Vm& vm, Clock& clock, agent::EgressRoot root);

// The same after a boot, once the agent listens.
Task<Result<>> greet_guest(vmm::Vm& vm, Clock& clock, SandboxId id, agent::EgressRoot root);

// After the boot of a base: runs the usual programs once so that their pages are in the snapshot, and syncs.
Task<Result<>> ready_for_capture(vmm::Vm& vm, Clock& clock);

// The same for a release, whose startup runs too, with trust in `root`.
Task<Result<>> ready_for_capture(vmm::Vm& vm, Clock& clock, Startup startup, agent::EgressRoot root,
                                 Node::Output output);

// For a VM of the pool: runs a command, so that the first real one finds its pages mapped and, under an
// emulator, its code translated. Then it runs `argv`, unless that is empty.
Task<Result<>> rehearse(vmm::Vm& vm, Clock& clock, std::vector<std::string> argv);

Task<Result<>> set_guest_clock(vmm::Vm& vm, Clock& clock);
Task<Result<>> sync_guest(vmm::Vm& vm, Clock& clock);

// The same with the patience that gigabytes need, for a disk that is of no use unless it is whole.
Task<Result<>> sync_guest_fully(vmm::Vm& vm, Clock& clock);

}  // namespace airlock::node
