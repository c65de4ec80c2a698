// What each VMM has to supply. Everything else about a VM is the same for all, and lives in jailed_vmm.
#pragma once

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

  // A start is these three in turn, and an adoption the first alone.
  virtual Task<Result<>> greet() = 0;
  virtual Task<Result<>> load(launcher::StartRequest request) = 0;  // Afterwards the memory is mapped.
  virtual Task<Result<>> run(launcher::StartRequest request) = 0;

  virtual Task<Result<>> freeze() = 0;
  virtual Task<Result<>> thaw() = 0;

  // Writes /vm/state, and if `with_memory` brings /vm/memory up to date.
  virtual Task<Result<>> save(bool with_memory) = 0;

  // Succeeds only if the thread that runs the VM's devices answers.
  virtual Task<Result<>> ping() = 0;
};

// The habits of one VMM, in any build.
struct Dialect {
  std::unique_ptr<Control> (*control)(std::unique_ptr<Stream>, Clock&) = nullptr;
  std::string_view
      ready_text;              // Printed once the control connection can be made. Empty if it can be at once.
  bool takes_patches = false;  // See Vmm.

  // A booted guest's memory is then no mapping of its memory file, and the VMM has to write it there.
  bool dumps_booted_memory = false;
};

// One build of a VMM, at one level, on this machine.
struct Driver {
  VmmIdentity identity;
  std::string fingerprint;
  RateLimits rates;
  uint32_t tsc_khz = 0;  // As in StartRequest.
};

}  // namespace airlock::vmm
