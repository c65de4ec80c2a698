// The store says which sandboxes are on a page, and their supervisors how each stands.
#include "control/sandboxes.h"
#include "control/supervisor.h"
#include "store/sandboxes.h"
#include "store/store.h"

namespace airlock::control {
namespace {

constexpr size_t kMostPageBytes = kMiB;  // Of text, which JSON can make at most six times as long.
constexpr size_t kStageBytes = 32;

// The text whose length a tenant or a guest chooses.
size_t text_bytes(const Sandbox& sandbox) {
  size_t bytes = sandbox.name.value_or("").size() + sandbox.lifecycle.idle.stages.size() * kStageBytes;
  if (sandbox.failure) bytes += sandbox.failure->reason.size() + sandbox.failure->console.size();
  for (const auto& [key, value] : sandbox.metadata) bytes += key.size() + text_of(value).size();
  return bytes;
}

}  // namespace

Task<Result<Page<Sandbox>>> Sandboxes::list(TenantId tenant, SandboxFilter filter, PageRequest page) {
  CO_TRY(validate(filter));
  CO_TRY(const auto ids, co_await fleet_.store.read([&](store::Database& db) {
    return store::list_sandboxes(db, tenant, filter, page);
  }));
  Page<Sandbox> found{.next_cursor = ids.next_cursor};
  found.items.reserve(ids.items.size());
  size_t bytes = 0;
  for (const SandboxId id : ids.items) {
    if (bytes >= kMostPageBytes) {
      found.next_cursor = store::cursor_after(found.items.back());
      break;
    }
    if (const auto supervisor = find(tenant, id))
      bytes += text_bytes(found.items.emplace_back((*supervisor)->view()));
  }
  co_return found;
}

}  // namespace airlock::control
