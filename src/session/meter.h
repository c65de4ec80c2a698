// What sandboxes have used of their CPUs, memory and disks, by their guests' account. Kept in memory only.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "agent/client.h"
#include "control/sandboxes.h"

namespace airlock::session {

inline constexpr Duration kSampleInterval = 5s;
inline constexpr size_t kMostSamples = 720;  // For one sandbox.

struct Sample {
  Time time;
  double cpu_share = 0;  // Of all its CPUs since the reading before, from 0 to 1.
  agent::Usage usage;
};

// Follows each sandbox that has an Expiry from its start, and any other from the first time that it is asked
// about. Measuring is no use of a sandbox, and wakes none.
class Meter {
 public:
  Meter(const Executor& executor, control::Sandboxes& sandboxes, Clock& clock);
  Task<> shut_down() { return tasks_.cancel_and_join(); }

  // Oldest first. If the sandbox runs and answers, the last is at most kSampleInterval old.
  Task<Result<std::vector<Sample>>> read(TenantId tenant, SandboxId id);

 private:
  struct Series {
    std::deque<Sample> samples;
    agent::Usage last;        // The reading to count from...
    uint64_t generation = 0;  // ...and the VM that gave it.
    bool is_measuring = false;
    Notifier measured;
  };

  std::shared_ptr<Series> series_of(SandboxId id);
  Task<> keep_measuring();
  Task<> measure(std::shared_ptr<control::Supervisor> sandbox, std::shared_ptr<Series> series);
  Task<Result<>> take_sample(control::Supervisor& sandbox, Series& series);

  control::Sandboxes& sandboxes_;
  Clock& clock_;
  std::map<SandboxId, std::shared_ptr<Series>> series_;
  TaskGroup tasks_;
};

}  // namespace airlock::session
