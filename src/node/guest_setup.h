// What the host asks of a guest's agent before anybody else may.
#pragma once

#include "agent/client.h"
#include "vmm/vmm.h"

namespace airlock::node {

// Neither call has a deadline of its own. Both fail at once, with the reason, if the VM ends.

// After a restore: fresh entropy, the host name and the right time.
Task<Result<>> resume_guest(vmm::Vm& vm, Clock& clock, std::string hostname);

// After a boot: waits for the agent, runs the usual programs once so that their pages are in the snapshot,
// and syncs the disk.
Task<Result<>> ready_for_capture(vmm::Vm& vm, Clock& clock);

Task<Result<>> sync_guest(vmm::Vm& vm, Clock& clock);

}  // namespace airlock::node
