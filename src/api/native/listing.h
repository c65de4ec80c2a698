// Replies that list what a guest says it has, and whose size the guest therefore chooses.
#pragma once

#include "api/native/call.h"

namespace airlock::api::native {

// Runs `listing`, which fetches a list and replies with it, under the budget for listings and its deadline.
inline Task<Result<>> within_listing_budget(Call& call, Task<Result<>> listing) {
  CO_TRY(const Budget::Share share, co_await call.wait_for_share(call.services.listings, 1));
  co_return co_await with_deadline(call.services.clock, kShareTime, "list", std::move(listing));
}

// {key: [...]}, made off the event loop. kTooLarge past kMostListingBytes: one control character takes six.
template <typename Item>
Task<Result<Json>> render_listing(Call& call, std::string_view key, std::vector<Item> items,
                                  Json (*render)(const Item&)) {
  co_return co_await call.services.workers.run([&]() -> Result<Json> {
    Json list = Json::array();
    for (const Item& item : std::exchange(items, {})) {
      if (list.push(render(item)).text().size() > kMostListingBytes) {
        return fail(Code::kTooLarge, "the list is longer than {} bytes; ask for less of it",
                    kMostListingBytes);
      }
    }
    return std::move(Json::object().add(key, list));
  });
}

}  // namespace airlock::api::native
