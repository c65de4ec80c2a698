#include "control/events.h"

#include "store/events.h"
#include "store/store.h"

namespace airlock::control {

Task<Result<Page<LifecycleEvent>>> Events::read(TenantId tenant, EventFilter filter, uint64_t limit) {
  CO_TRY(const size_t size, page_size({.limit = limit}));
  Page<LifecycleEvent> page;
  CO_TRY(page.items, co_await store_.read([&](store::Database& db) {
    return store::read_events(db, tenant, filter, size + 1);
  }));
  if (page.items.size() > size) {
    page.items.pop_back();
    page.next_cursor = std::to_string(page.items.back().seq);
  }
  co_return page;
}

Task<Result<uint64_t>> Events::last_seq(TenantId tenant) {
  co_return co_await store_.read([&](store::Database& db) { return store::last_event_seq(db, tenant); });
}

Task<Result<std::vector<LifecycleEvent>>> Events::follow(TenantId tenant, EventFilter filter) {
  Bell& bell = bells_[tenant];
  while (true) {
    Mutex::Lock turn = co_await following_.lock();
    const uint64_t heard = bell.rung;
    CO_TRY(auto page, co_await read(tenant, filter, 0));
    turn.reset();
    if (!page.items.empty()) co_return std::move(page.items);
    while (bell.rung == heard) co_await bell.ringing.wait();
  }
}

void Events::notice(const TenantId& tenant) {
  Bell& bell = bells_[tenant];
  ++bell.rung;
  bell.ringing.notify_all();
}

}  // namespace airlock::control
