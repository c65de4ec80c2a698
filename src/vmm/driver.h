// What each VMM has to supply. Everything else about a VM is the same for all, and lives in jailed_vmm.
#pragma once

#include <functional>

#include "base/clock.h"
#include "launcher/protocol.h"
#include "vmm/vmm.h"

namespace airlock::vmm {

// Speaks to one VMM process, which a guest may have taken over. The caller sets the deadlines, and makes one
// call at a time.
class Control {
 public:
  virtual ~Control() = default;

  // Runs for the VM's whole life, and returns if the VMM reports that its guest cannot go on.
  virtual Task<Error> watch() = 0;

  virtual Task<Result<>> start(launcher::StartRequest request) = 0;
  virtual Task<Result<>> freeze() = 0;
  virtual Task<Result<>> capture() = 0;

  // Succeeds only if the thread that runs the VM's devices answers.
  virtual Task<Result<>> ping() = 0;
};

struct Driver {
  Identity identity;
  RateLimits rates;
  uint32_t tsc_khz = 0;    // As in StartRequest.
  std::string ready_text;  // Printed once the control connection can be made. Empty if it can be at once.
  std::function<std::unique_ptr<Control>(std::unique_ptr<Stream>, Clock&)> control;
};

}  // namespace airlock::vmm
