#include "control/templates/test_rig.h"

namespace airlock::control {
namespace {

// One piece, and the end once `gate` is open.
Task<Result<std::string_view>> held_up(std::shared_ptr<std::string_view> rest, Gate* gate) {
  if (rest->empty()) co_await gate->pass();
  co_return std::exchange(*rest, {});
}

Task<Result<std::string_view>> broken() { co_return fail(Code::kUnavailable, "the client left"); }

struct Uploading : BuildRig {
  Uploading() { options.uploads = {.most_bytes_each = kMiB, .most_bytes = 2 * kMiB}; }

  Result<> put(const std::string& key, const std::string& bytes) {
    clock.advance(1s);
    return run(uploads().put(ours, key, source_of(bytes)));
  }

  bool has(const std::string& key) {
    clock.advance(1s);
    return must(run(uploads().has(ours, key)));
  }

  std::string read(const ByteSource& source) {
    std::string bytes;
    for (auto piece = must(run(source())); !piece.empty(); piece = must(run(source()))) bytes += piece;
    return bytes;
  }

  std::string read(const std::string& key) { return read(must(run(uploads().open(ours, key)))); }
  std::vector<std::string> files() { return must(list_directory(dir / "uploads")); }

  Pending<Result<>> begin_put(const std::string& key) {
    const size_t before = gate.waiting();
    gate.shut();
    auto pending = begin(
        uploads().put(ours, key, std::bind_front(held_up, std::make_shared<std::string_view>(large), &gate)));
    settle_until([&] { return gate.waiting() > before; });
    return pending;
  }

  const std::string large = random_bytes(kMiB);
  Gate gate;
};

TEST_F(Uploading, WhatWasPutIsItsTenantsAloneAndOutlastsTheServer) {
  const std::string key = "sha256:" + sha256(large);
  must(put(key, large));
  must(put("empty", ""));
  restart();
  EXPECT_EQ(read(key), large);
  EXPECT_EQ(read("empty"), "");
  EXPECT_FALSE(must(run(uploads().has(theirs, key))));
  EXPECT_THAT(run(uploads().open(theirs, key)), FailsWith(Code::kNotFound, "upload it"));
  EXPECT_EQ(std::filesystem::status(dir / "uploads" / files().at(0)).permissions(),
            std::filesystem::perms{0600});
}

TEST_F(Uploading, AKeyIsChecked) {
  for (const std::string& key :
       std::vector<std::string>{"", "../x", "a b", "sha256:ab", std::string(129, 'a')}) {
    EXPECT_THAT(put(key, "x"), FailsWith(Code::kInvalid, "upload must be")) << key;
    EXPECT_FALSE(run(uploads().has(ours, key)));
    EXPECT_FALSE(run(uploads().open(ours, key)));
  }
  EXPECT_TRUE(put(std::string(128, 'a'), "x"));
  EXPECT_THAT(put("sha256:" + sha256("x"), "y"), FailsWith(Code::kInvalid, sha256("y")));
  EXPECT_FALSE(has("sha256:" + sha256("x")));
}

TEST_F(Uploading, OneThatFailsOrIsCutOffLeavesWhatTheKeyHad) {
  must(put("k", "old"));
  EXPECT_THAT(put("k", large + "x"), FailsWith(Code::kTooLarge, "at most 1 MiB"));
  EXPECT_THAT(run(uploads().put(ours, "k", broken)), FailsWith(Code::kUnavailable, "the client left"));
  begin_put("k");
  EXPECT_EQ(read("k"), "old");
  run(calls.cancel_and_join());
  run(uploads().shut_down());
  EXPECT_EQ(files().size(), 1U);

  const ByteSource reader = must(run(uploads().open(ours, "k")));
  for (int round = 0; round < 3; ++round) must(put("k", round == 0 ? large : "new"));
  EXPECT_EQ(read(reader), "old");
  EXPECT_EQ(read("k"), "new");
  EXPECT_TRUE(put("other", large)) << "what was replaced or cut off still counts";
}

TEST_F(Uploading, WhatACrashLeftHalfWrittenIsRemoved) {
  must(replace_file(dir / "uploads" / "0123.partial", "x", 0600));
  restart();
  EXPECT_TRUE(files().empty());
}

TEST_F(Uploading, OneThatTheOperatorHasRemovedIsAskedForAgain) {
  must(put("k", "x"));
  must(remove_tree(dir / "uploads" / files().at(0)));
  EXPECT_FALSE(has("k"));
  must(put("k", "y"));
  EXPECT_EQ(read("k"), "y");
}

TEST_F(Uploading, TheLeastRecentlyUsedMakesRoomAcrossARestart) {
  must(put("a", large));
  must(put("b", large));
  EXPECT_TRUE(has("a"));
  restart();
  must(put("c", large));
  EXPECT_FALSE(has("b"));
  EXPECT_TRUE(has("a"));
  EXPECT_EQ(files().size(), 2U);
}

TEST_F(Uploading, WhatABuildNamesOrIsStillArrivingTakesRoomAndStays) {
  must(put("context", large));
  Recipe recipe = steps({"a"});
  recipe.stages[0].steps.push_back(
      {.action = recipe::Copy{.from = recipe::FromUpload{"context"}, .sources = {"."}, .destination = "/"}});
  engine.gates["a"].shut();
  const Build build = begin_build("app", recipe);
  begin_put("slow");
  EXPECT_THAT(run(uploads().put(theirs, "more", source_of("x"))), FailsWith(Code::kExhausted, "in use"));
  engine.gates["a"].open();
  ended(build);
  must(run(uploads().put(theirs, "more", source_of("x"))));
  EXPECT_FALSE(has("context"));
}

TEST_F(Uploading, ThoseOfOneTenantThatStallLeaveRoomForOthers) {
  begin_put("slow");
  EXPECT_THAT(put("more", "x"), FailsWith(Code::kExhausted, "1 MiB together"));
  EXPECT_TRUE(run(uploads().put(theirs, "theirs", source_of(large))));
}

TEST_F(Uploading, OneThatIsNotUsedExpires) {
  must(put("a", "x"));
  clock.advance(options.uploads.lifetime - 1s);
  run(uploads().sweep());
  EXPECT_EQ(files().size(), 1U);
  settle_until([&] {
    advance(1min);
    return files().empty();
  });
  EXPECT_FALSE(has("a"));
}

TEST_F(Uploading, TheDisksReserveIsKept) {
  options.uploads.check_room = [](uint64_t bytes) {
    return bytes < 10 ? Result<>{} : fail(Code::kNoSpace, "full");
  };
  restart();
  EXPECT_TRUE(put("a", "x"));
  EXPECT_THAT(put("b", large), FailsWith(Code::kNoSpace, "full"));
}

TEST_F(Uploading, ThatStallsHoldsUpOnlyItsOwnTenantAndNotForEver) {
  Pending<Result<>> stalled;
  gate.shut();
  for (size_t count = 0; count < Uploads::kMostArrivals; ++count)
    stalled = begin(
        uploads().put(ours, "a", std::bind_front(held_up, std::make_shared<std::string_view>(), &gate)));
  settle_until([&] { return gate.waiting() == Uploads::kMostArrivals; });
  EXPECT_THAT(run(uploads().put(ours, "b", source_of("b"))), FailsWith(Code::kExhausted, "under way"));
  EXPECT_TRUE(run(uploads().put(theirs, "b", source_of("b"))));

  clock.advance(Uploads::kLongestArrival);
  settle_until([&] { return stalled->has_value(); });
  EXPECT_THAT(stalled->value(), FailsWith(Code::kTimeout, "receive the upload"));
}

}  // namespace
}  // namespace airlock::control
