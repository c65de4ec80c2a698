// One VMM in its jail, as the launcher holds it.
#pragma once

#include <memory>
#include <vector>

#include "launcher/leases.h"
#include "launcher/program.h"

namespace airlock::launcher {

class Jail {
 public:
  // Returns once the process exists. If it then fails to confine itself, it says why on the console and
  // exits with 125; the VMM never runs outside its jail. `ends` receives the server's descriptors.
  static Result<std::unique_ptr<Jail>> start(const StartRequest& request, std::vector<Fd> files,
                                             const Program& program, Leases& leases, std::vector<Fd>& ends);

  // Kills the process and waits for it, frees the lease, and then tells the server how it ended.
  ~Jail();

  const Fd& process() const { return process_; }    // Readable once it has ended.
  const Fd& requests() const { return requests_; }  // Empty once the server has let go.

  void answer_request();
  void kill();

 private:
  Jail(const Program& program, Leases& leases, Leases::Lease lease)
      : program_{program}, leases_{leases}, lease_{std::move(lease)} {}

  Result<> spawn(const Cell& cell);
  Result<> confine_and_exec(const Cell& cell) const;
  Result<Fd> descriptor_for(JailRequest request);

  const Program& program_;
  Leases& leases_;
  Leases::Lease lease_;
  Network network_;
  pid_t pid_ = 0;  // Our child, and not reaped before the destructor, so the number stays its own.
  Fd process_;
  Fd requests_;
  Fd ending_;
  Fd control_;
};

}  // namespace airlock::launcher
