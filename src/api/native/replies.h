// The JSON that the handlers of several subjects reply with. The rest is beside its handlers.
#pragma once

#include "api/json.h"
#include "api/native/call.h"
#include "model/page.h"
#include "model/snapshot.h"

namespace airlock::api::native {

Json unless_empty(const std::string& text);
Json optional_time(std::optional<Time> time);
Json ok_json();
Json snapshot_json(const Snapshot& snapshot);

template <typename Amounts>
Json resources_json(const Amounts& amounts) {
  return Json::object(
      {{"vcpu", amounts.vcpu}, {"memory_mib", amounts.memory_mib}, {"disk_mib", amounts.disk_mib}});
}

// A large page is rendered off the event loop. `item_bytes` is the JSON of a typical item.
template <typename Item, typename Render>
Task<Result<>> reply_with_page(Call& call, const Page<Item>& page, size_t item_bytes, Render render) {
  co_return co_await call.reply(co_await call.services.compute(page.items.size() * item_bytes, [&] {
    return Json::object({{"data", Json::array_of(page.items, render)}, {"next_cursor", page.next_cursor}});
  }));
}

}  // namespace airlock::api::native
