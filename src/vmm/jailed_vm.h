// One VM, on either VMM.
#pragma once

#include "vmm/insides.h"
#include "vmm/jailed_vmm.h"
#include "vmm/watched_jail.h"

namespace airlock::vmm {

class JailedVm final : public Vm {
 public:
  JailedVm(const Executor& executor, const Context& context, const Dialect& dialect, Resources size,
           launcher::JailHandle jail);
  ~JailedVm() override;

  // If either fails, the jail is gone. For a boot, `from` is empty. `clearance` is from Machine::on_jailed,
  // if there is one.
  Task<Result<>> start(launcher::StartRequest request, Snapshot from, Task<Result<>> clearance);
  Task<Result<>> take_over(MemoryMap map);

  Result<> keep() override;
  const MemoryMap& memory_map() const override { return map_; }
  Task<Result<>> freeze() override;
  Task<Result<>> thaw() override;
  Task<Result<Capture>> capture() override;
  uint64_t bytes_to_capture() const override { return map_.empty() ? memory_bytes_ : 0; }
  Task<Result<Duration>> cpu_time() override;
  void kill() override;
  Task<> stop() override;
  Task<Result<std::unique_ptr<Duplex>>> dial() override;
  Task<Result<std::unique_ptr<Duplex>>> dial_port(uint16_t port) override;
  Task<Error> wait_for_exit() override;
  Error with_console(Error error) const override;

 private:
  Task<Result<std::unique_ptr<Duplex>>> connect(Link link, uint16_t port);
  Task<Result<>> reach(std::string_view ready_text);
  Task<Result<>> load(launcher::StartRequest request, std::string state);

  Context context_;
  const Dialect& dialect_;
  uint64_t memory_bytes_;
  WatchedJail::Shared jail_;
  std::shared_ptr<const Insides> insides_;
  MemoryMap map_;  // Empty if the VMM has to dump the memory.
  bool kept_ = false;
  TaskGroup background_;
};

}  // namespace airlock::vmm
