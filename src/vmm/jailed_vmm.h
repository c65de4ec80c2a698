// A Vmm made of a driver and the launcher's jails.
#pragma once

#include "base/clock.h"
#include "base/loop.h"
#include "launcher/client.h"
#include "vmm/driver.h"

namespace airlock::vmm {

struct Context {
  launcher::Launcher& launcher;
  Clock& clock;
  Workers& workers;

  // A VMM that leaves a request unanswered for this long is killed. An idle one is asked six times as often.
  Duration patience = 60s;

  // If set and true, the node's watchdog has frozen the jails. No VMM is then killed for not answering, and
  // each has its whole patience again afterwards.
  std::function<bool()> is_frozen;
};

// `builds` is where the VMMs are installed.
std::unique_ptr<Vmm> make_jailed_vmm(Context context, Driver driver, Path builds);

}  // namespace airlock::vmm
