// One VM: its jail, its console, its control connection, and the watch over all three.
#pragma once

#include "base/clock.h"
#include "launcher/client.h"
#include "vmm/driver.h"

namespace airlock::vmm {

class JailedVm final : public Vm {
 public:
  JailedVm(const Executor& executor, Clock& clock, Duration patience, launcher::JailHandle jail);
  ~JailedVm() override;

  // On failure the jail is gone.
  Task<Result<>> start(const Driver& driver, launcher::StartRequest request);

  Task<Result<>> freeze() override;
  Task<Result<>> capture() override;
  Task<> stop() override;
  Task<Result<std::unique_ptr<Stream>>> dial() override;
  Task<Error> wait_for_exit() override;
  Error with_console(Error error) const override;

 private:
  // Shared with the background tasks, which unwind after a dropped VM has gone.
  class Life;

  Task<Result<>> connect(const Driver& driver);

  std::shared_ptr<Life> life_;
  TaskGroup background_;
};

}  // namespace airlock::vmm
