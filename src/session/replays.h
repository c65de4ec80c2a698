// Short-lived idempotency, in memory, for the file calls that must not happen twice.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/keyed_mutex.h"
#include "model/idempotency.h"
#include "model/ids.h"
#include "model/tenant.h"

namespace airlock::session {

class Replays {
 public:
  static constexpr Duration kLifetime = 60s;

  Replays(TaskGroup& background, Clock& clock, size_t capacity = 65536)
      : background_{background}, clock_{clock}, capacity_{capacity} {}

  // Runs `work`, which gives a count (of bytes, or files), unless the same request succeeded within kLifetime
  // or is under way: then it gives that one's count. With a key, `work` goes on if the caller is cancelled,
  // and so MUST OWN ITS ARGUMENTS. kExhausted while `capacity` results are held for the tenant.
  Task<Result<uint64_t>> once(TenantId tenant, SandboxId sandbox, std::optional<Idempotency> idempotency,
                              Task<Result<uint64_t>> work);

 private:
  struct Outcome {
    TenantId tenant;
    SandboxId sandbox;
    std::string fingerprint;
    uint64_t count = 0;
    Time expires_at;
  };
  using Outcomes = std::map<std::string, Outcome>;

  Task<Result<uint64_t>> run_and_remember(std::string key, Outcome outcome, Task<Result<uint64_t>> work,
                                          Mutex::Lock lock);
  void forget_expired();

  TaskGroup& background_;
  Clock& clock_;
  size_t capacity_;
  KeyedMutex keys_;
  Outcomes outcomes_;
  std::map<TenantId, size_t> held_;
  std::deque<Outcomes::iterator> by_age_;
};

}  // namespace airlock::session
