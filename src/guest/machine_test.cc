#include "guest/machine.h"

#include <gtest/gtest.h>

namespace airlock::guest {
namespace {

TEST(Hosts, OnlyTheAgentsOwnLineChanges) {
  EXPECT_EQ(hosts_with_name("127.0.0.1 localhost\n127.0.1.1\told\n\n10.0.0.1 db", "new"),
            "127.0.0.1 localhost\n\n10.0.0.1 db\n127.0.1.1\tnew\n");
}

TEST(Hosts, AnEmptyFileGainsLocalhost) { EXPECT_TRUE(hosts_with_name("", "new").contains("localhost")); }

}  // namespace
}  // namespace airlock::guest
