// Who did what. Entries are written in the background, many to a transaction, so no request waits for one. A
// crash can lose those of its last moments; one that the database refuses goes to the server's log instead.
#pragma once

#include <vector>

#include "control/chore.h"
#include "model/audit.h"
#include "model/page.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

class AuditLog {
 public:
  AuditLog(const Executor& executor, store::Store& store) : store_{store}, tasks_{executor} {}

  void record(AuditEntry entry);

  // Newest first, with all that was recorded before the call.
  Task<Result<Page<AuditEntry>>> read(TenantId tenant, std::optional<KeyId> key, PageRequest page);

  Task<> shut_down() { return tasks_.join(); }

 private:
  Task<Result<>> write_pending();

  store::Store& store_;
  std::vector<AuditEntry> pending_;
  Chore writing_;
  TaskGroup tasks_;
};

}  // namespace airlock::control
