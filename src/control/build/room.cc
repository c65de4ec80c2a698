#include "control/build/room.h"

#include <algorithm>

namespace airlock::control {

Task<Result<>> Room::take() {
  if (share_) co_return Result<>{};
  auto shares = co_await fleet_.admit(tenant_, Fleet::Purpose::kBuilder, each_, builders_,
                                      fleet_.clock.now() + kPatience);
  if (!shares) {
    if (std::ranges::count(shares.error().details, Error::Detail{"field", "count"}) > 0) {
      co_return fail(Code::kInvalid,
                     "this build needs two builders, and this machine admits one of that size");
    }
    co_return while_doing(builders_ == 1 ? "find room for a builder" : "find room for two builders",
                          shares.error());
  }
  share_ = std::make_shared<std::vector<Admission::Shares>>(*std::move(shares));
  co_return Result<>{};
}

}  // namespace airlock::control
