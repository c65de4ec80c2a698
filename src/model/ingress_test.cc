#include "model/ingress.h"

#include <rapidcheck.h>

#include "base/test_support.h"

namespace airlock {
namespace {

TEST(Ingress, NoPortOfAChildIsWiderThanItsParentsOrThanTheUnlistedOnes) {
  EXPECT_TRUE(rc::check([](const std::map<uint8_t, uint8_t>& changes, uint8_t otherwise) {
    Ingress parent{.otherwise = static_cast<Visibility>(otherwise % 3)};
    for (const auto& [port, to] : changes)
      parent = must(parent.with({port, static_cast<Visibility>(to % 3), "tcp"}, {}));
    for (const auto& [port, to] : changes) {
      RC_ASSERT(parent.inherited().visibility_of(port) ==
                std::min(parent.visibility_of(port), parent.otherwise));
    }
  }));
}

TEST(Ingress, ListsSoManyPortsAndClosingOneMakesRoom) {
  Ingress ingress;
  for (size_t port = 1; port <= kMostPorts; ++port) {
    ingress = must(ingress.with({static_cast<uint16_t>(port), Visibility::kPublic, "tcp"}, {}));
  }
  EXPECT_THAT(ingress.with({9999, Visibility::kPublic, "tcp"}, {}), FailsWith(Code::kConflict, "256 ports"));
  EXPECT_TRUE(
      must(ingress.with({1, Visibility::kClosed, "tcp"}, {})).with({9999, Visibility::kPublic, "tcp"}, {}));
}

}  // namespace
}  // namespace airlock
