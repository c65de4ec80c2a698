#include "cli/maintenance/moment.h"

#include <fcntl.h>

#include <thread>

#include "base/extents.h"
#include "base/test_support.h"
#include "store/maintenance.h"

namespace airlock::cli::maintenance {
namespace {

using store::Database;

int64_t number_in(const Path& database) {
  return must(must(Database::open(database)).query("SELECT number FROM current"))[0][0].integer();
}

class Moment : public testing::Test {
 protected:
  Moment() {
    must(make_directories(state / "snapshots/packs"));
    must(db.run_script("CREATE TABLE current (number); INSERT INTO current VALUES (0)"));
    must(open_file(pack(0), O_CREAT));
  }

  Path pack(int64_t number) const { return state / fmt::format("snapshots/packs/{}", number); }

  // As a server does: the new file, then the row, and then the old file goes.
  void advance(int64_t number) {
    must(open_file(pack(number), O_CREAT));
    must(db.transact(store::Survives::kCrash,
                     [&](Database&) { return db.execute("UPDATE current SET number = ?", {number}); }));
    must(remove_tree(pack(number - 1)));
  }

  TempDir state;
  Database db = must(Database::open(state / "airlock.db"));
};

TEST_F(Moment, HoldsWhatItsDatabaseNeedsWhileAServerGoesOn) {
  const std::jthread server{[&](const std::stop_token& stop) {
    for (int64_t number = 1; !stop.stop_requested(); ++number) {
      advance(number);
      std::this_thread::sleep_for(20us);  // SQLite's lock is not fair.
    }
  }};
  for (int round = 0; round < 30; ++round) {
    const TempDir stage;
    const Sources held = must(hold_moment(state.path(), stage.path(), /*is_live=*/true));
    const std::string needed =
        fmt::format("state/snapshots/packs/{}", number_in(held.at("state/airlock.db")));
    ASSERT_TRUE(held.contains(needed));
    EXPECT_TRUE(file_exists(held.at(needed)));
    EXPECT_LE(held.size(), 4U);
  }
}

TEST_F(Moment, KeepsWritersOutOnlyMeanwhile) {
  const TempDir stage;
  must(db.run_script("PRAGMA busy_timeout = 0"));
  must(store::copy_at_a_standstill(state / "airlock.db", stage / "copy", [&] {
    EXPECT_THAT(db.execute("UPDATE current SET number = 1"), FailsWith(Code::kUnavailable, "locked"));
    return Result<>{};
  }));
  advance(1);
  EXPECT_EQ(number_in(stage / "copy"), 0);
}

// The guest writes each number at the start and then at the end, so at any one moment the start is ahead by
// at most 1. A copy that is spread over time has the end ahead.
TEST(DiskCopy, IsOfOneMomentOrIsGivenUp) {
  constexpr uint64_t kEnd = 16 * kMiB;
  const TempDir dir;
  const Fd disk = must(open_file(dir / "disk", O_RDWR | O_CREAT));
  must(write_at(disk, 0, std::string(kEnd, '0')));
  const auto put = [&](uint64_t number) {
    for (const uint64_t offset : {uint64_t{0}, kEnd})
      must(write_at(disk, offset, fmt::format("{:020}", number)));
  };
  put(0);
  std::jthread guest{[&](const std::stop_token& stop) {
    for (uint64_t number = 1; !stop.stop_requested(); ++number) put(number);
  }};
  for (int round = 0; round < 5; ++round) {
    must(remove_tree(dir / "copy"));
    if (const auto copied = copy_while_unwritten(dir / "disk", dir / "copy", 0, 0s); !copied) {
      EXPECT_THAT(copied, FailsWith(Code::kTimeout, "kept writing"));
      continue;
    }
    const std::string copy = must(read_file(dir / "copy", 2 * kEnd));
    EXPECT_GE(copy.substr(0, 20), copy.substr(kEnd));
  }
  guest = {};
  must(copy_while_unwritten(dir / "disk", dir / "still", 0, 0s));
  EXPECT_TRUE(must(read_file(dir / "still", 2 * kEnd)) == must(read_file(dir / "disk", 2 * kEnd)));
}

}  // namespace
}  // namespace airlock::cli::maintenance
