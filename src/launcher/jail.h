// One VMM in its jail, with its gateway, as the launcher holds it.
#pragma once

#include <memory>
#include <vector>

#include "launcher/gateway.h"
#include "launcher/leases.h"
#include "launcher/program.h"

namespace airlock::launcher {

class Jail {
 public:
  // Returns once the process exists. If it then fails to confine itself, it says why on the console and
  // exits with 125; the VMM never runs outside its jail. `ends` receives the server's descriptors.
  static Result<std::unique_ptr<Jail>> start(const StartRequest& request, std::span<const Fd> files,
                                             const Program& program, Leases& leases, std::vector<Fd>& ends);

  // Takes over a jail that an earlier launcher kept. On failure it is as it was.
  static Result<std::unique_ptr<Jail>> adopt(Leases::Kept kept, const Program& program, Leases& leases,
                                             std::vector<Fd>& ends);

  // Unless the jail is kept and still runs: kills both processes and waits for them, frees the lease, and
  // then tells the server how it ended.
  ~Jail();

  const Fd& process() const { return process_.pidfd; }  // Readable once it has ended.
  const Fd& requests() const { return requests_; }      // These two are empty once there is no more to hear.
  const Fd& fate() const { return hears_fate_ ? fate_ : kNone; }

  void answer_request();
  void hear_fate();  // All that the server has said so far.
  bool is_abandoned() const { return kept_ && !hears_fate_; }
  void kill();

  bool runs(SandboxRef life) const { return occupant_.life == life && !killed_ && !process_.has_ended(); }
  Gateway& gateway() { return gateway_; }
  Result<> start_gateway(const GatewayProgram& program) {
    return gateway_.start(program, lease_, network_.space);
  }
  Result<> replace_gateway(const GatewayProgram& program);
  void end_gateway();

 private:
  static inline const Fd kNone;

  Jail(const Program& program, Leases& leases, Leases::Lease lease, Leases::Occupant occupant)
      : program_{program}, leases_{leases}, lease_{std::move(lease)}, occupant_{occupant} {}

  Result<> make_ends(std::vector<Fd>& ends);
  Result<> spawn(const Cell& cell);
  Result<> confine_and_exec(const Cell& cell) const;
  Result<std::vector<Fd>> descriptors_for(JailRequest request) const;

  const Program& program_;
  Leases& leases_;
  Leases::Lease lease_;
  Leases::Occupant occupant_;
  Network network_;
  Process process_;
  Gateway gateway_;
  Fd requests_;
  Fd fate_;
  bool hears_fate_ = true;
  bool kept_ = false;
  bool killed_ = false;
};

}  // namespace airlock::launcher
