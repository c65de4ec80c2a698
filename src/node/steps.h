// How long each step of a VM's start took, in the verbose log. docs/monitoring.md lists the steps.
#pragma once

#include <string>
#include <utility>

#include "base/clock.h"
#include "base/log_fields.h"
#include "model/ids.h"

namespace airlock::node {

class Steps {
 public:
  Steps(Clock& clock, SandboxId sandbox) : clock_{clock}, sandbox_{sandbox}, mark_{clock.now()} {}

  // It began when the last one ended.
  void end(std::string step) {
    const Time began = std::exchange(mark_, clock_.now());
    log::write(
        log::Level::kDebug, "start",
        {{"target", sandbox_.text()}, {"step", std::move(step)}, {"duration_us", (mark_ - began) / 1us}});
  }

 private:
  Clock& clock_;
  SandboxId sandbox_;
  Time mark_;
};

}  // namespace airlock::node
