#include <sys/stat.h>

#include <fstream>
#include <thread>

#include "base/crypto.h"
#include "guest/test_agent.h"

namespace airlock::guest {
namespace {

namespace fs = std::filesystem;
using agent::FileType;
using testing::ElementsAre;
using Kind = agent::FileEvent::Kind;

constexpr uid_t kNobody = 65534;

class Files : public testing::Test {
 protected:
  agent::Location at(const Path& name, std::string user = std::to_string(::getuid())) const {
    return {.path = folder / name, .user = std::move(user)};
  }

  void put(const Path& name, std::string_view content = "", mode_t mode = 0644) const {
    fs::create_directories((folder / name).parent_path());
    std::ofstream{folder / name} << content;
    ::chmod((folder / name).c_str(), mode);
  }

  std::string content(const Path& name) const { return must(read_file(folder / name)); }

  Result<agent::FileInfo> write(agent::Location where, std::string_view data,
                                agent::WriteOptions options = {}) {
    TRY(auto writer, guest.run(guest.connect().write_file(std::move(where), std::move(options))));
    TRY(guest.run(writer.write(data)));
    return guest.run(writer.commit());
  }

  Result<std::string> read(agent::Location where, agent::ReadRange range = {}) {
    TRY(auto reader, guest.run(guest.connect().read_file(std::move(where), range)));
    std::string all;
    while (true) {
      TRY(const std::string_view piece, guest.run(reader.read()));
      if (piece.empty()) break;
      all += piece;
    }
    EXPECT_EQ(reader.length(), all.size());
    return all;
  }

  std::vector<std::string> list(uint32_t depth) {
    std::vector<std::string> names;
    for (const auto& entry : must(guest.run(client.list(at("."), depth)))) {
      names.push_back(Path{entry.path}.lexically_relative(folder.path()));
    }
    return names;
  }

  std::pair<Kind, std::string> next(agent::FileWatch& watch) {
    const agent::FileEvent event = must(guest.run(watch.next()));
    return {event.kind, event.name};
  }

  TempDir folder;
  TestAgent guest;
  agent::Client client = guest.connect();
};

class FilesOfUsers : public Files {
 protected:
  void SetUp() override {
    if (::getuid() != 0) GTEST_SKIP() << "only root can act as another user";
    ::chmod(folder.path().c_str(), 0755);
  }
};

TEST_F(Files, RoundTripOnBothSidesOfAPiece) {
  for (const size_t size : {size_t{0}, size_t{1}, wire::kPieceSize, wire::kPieceSize + 1, 17 * kMiB}) {
    const std::string data = random_bytes(size);
    EXPECT_EQ(must(write(at("f"), data)).size, size);
    EXPECT_TRUE(must(read(at("f"))) == data) << size;
  }
}

TEST_F(Files, ARangeEndsWithTheFile) {
  put("f", "abcdef");
  EXPECT_EQ(must(read(at("f"), {.offset = 1, .length = 2})), "bc");
  EXPECT_EQ(must(read(at("f"), {.offset = 4, .length = 9})), "ef");
  EXPECT_EQ(must(read(at("f"), {.length = 0})), "");
  EXPECT_EQ(must(read(at("f"), {.offset = INT64_MAX})), "");
  EXPECT_THAT(must(read(at("/proc/version"))), testing::StartsWith("Linux"));
}

TEST_F(Files, AFifoOrADirectoryIsRefusedAtOnce) {
  ASSERT_EQ(::mkfifo((folder / "fifo").c_str(), 0644), 0);
  for (const char* name : {"fifo", "."}) {
    EXPECT_THAT(read(at(name)), FailsWith(Code::kInvalid, "not a regular file"));
    EXPECT_THAT(write(at(name), "x"), FailsWith(Code::kInvalid, "not a regular file"));
  }
}

TEST_F(Files, AWriteFollowsALinkAndKeepsTheMode) {
  put("real", "old", 0750);
  fs::create_symlink("real", folder / "link");
  const agent::FileInfo link = must(write(at("link"), "new"));
  EXPECT_EQ(content("real"), "new");
  EXPECT_EQ(link.type, FileType::kSymlink);
  EXPECT_EQ(link.link_text, "real");
  EXPECT_EQ(link.target.value().mode, 0750);
  EXPECT_EQ(must(write(at("real"), "", {.mode = 0600})).mode, 0600);
}

TEST_F(Files, AWriteCanAppendMakeParentsAndSetAttributes) {
  EXPECT_THAT(write(at("a/b/f"), "1"), FailsWith(Code::kNotFound, "a/b"));
  must(write(at("a/b/f"), "1", {.append = true, .parents = true}));
  const agent::Attributes attributes{{"colour", "red"}};
  EXPECT_EQ(must(write(at("a/b/f"), "2", {.append = true, .attributes = attributes})).attributes, attributes);
  EXPECT_EQ(content("a/b/f"), "12");
}

TEST_F(Files, ABrokenUploadLeavesTheOldFileAndNothingElse) {
  put("f", "old");
  for (const bool append : {false, true}) {
    {
      auto writer = must(guest.run(guest.connect().write_file(at("f"), {.append = append})));
      must(guest.run(writer.write(std::string(kMiB, 'x'))));
    }
    for (int tries = 0; list(1).size() > 1 && tries < 3000; ++tries) std::this_thread::sleep_for(10ms);
    EXPECT_THAT(list(1), ElementsAre("f"));
    EXPECT_EQ(content("f"), "old");
  }
}

TEST_F(Files, AListingIsDepthFirstAndSortedAndFollowsNoLink) {
  for (const char* name : {"b", "a/z/deep", "a/y", "a.txt"}) put(name);
  fs::create_symlink("a", folder / "c");
  EXPECT_THAT(list(1), ElementsAre("a", "a.txt", "b", "c"));
  EXPECT_THAT(list(2), ElementsAre("a", "a/y", "a/z", "a.txt", "b", "c"));
  EXPECT_THAT(guest.run(client.list(at("b"), 1)), FailsWith(Code::kInvalid, "Not a directory"));
}

TEST_F(Files, AListingHasALimit) {
  put("0");
  for (size_t i = 1; i < wire::kMaxListEntries; ++i)
    fs::create_hard_link(folder / "0", folder / std::to_string(i));
  EXPECT_EQ(list(1).size(), wire::kMaxListEntries);
  put("one more");
  EXPECT_THAT(guest.run(client.list(at("."), 1)), FailsWith(Code::kTooLarge, "10000 entries"));
  EXPECT_TRUE(client.usable());  // The agent refused; the client did not have to.
}

TEST_F(Files, DirectoriesAreMadeMovedAndRemoved) {
  put("f");
  EXPECT_EQ(must(guest.run(client.make_directory(at("a/b"), {.parents = true}))).type, FileType::kDirectory);
  EXPECT_THAT(guest.run(client.make_directory(at("a"), {})), FailsWith(Code::kAlreadyExists, "exists"));
  EXPECT_THAT(guest.run(client.make_directory(at("f"), {.may_exist = true})),
              FailsWith(Code::kInvalid, "not a"));
  EXPECT_THAT(guest.run(client.move(at("a"), folder / "a/b/c", false)), FailsWith(Code::kInvalid, "move"));
  EXPECT_EQ(must(guest.run(client.move(at("a"), folder / "x/y", true))).name, "y");
  EXPECT_THAT(guest.run(client.remove(at("x"), false)), FailsWith(Code::kConflict, "not empty"));
  must(guest.run(client.remove(at("x"), true)));
  EXPECT_THAT(guest.run(client.remove(at("x"), true)), FailsWith(Code::kNotFound, "remove"));
  EXPECT_THAT(list(9), ElementsAre("f"));
}

TEST_F(Files, AWatchFollowsNewDirectoriesAndSeesAnUploadAsAWrite) {
  must(make_directory(folder / "w", 0755));
  auto watch = must(guest.run(guest.connect().watch(at("w"), true)));
  const auto expect = [&](Kind kind, const std::string& name) {
    EXPECT_EQ(next(watch), std::pair(kind, name));
  };
  fs::create_directory(folder / "w/d");
  expect(Kind::kCreated, "d");
  must(write(at("w/d/f"), "1"));
  expect(Kind::kCreated, "d/f");
  expect(Kind::kModified, "d/f");
  fs::rename(folder / "w/d", folder / "w/e");
  expect(Kind::kRenamed, "d");
  expect(Kind::kCreated, "e");
  must(write(at("w/e/f"), "2"));
  expect(Kind::kModified, "e/f");
  fs::remove_all(folder / "w");
  expect(Kind::kRemoved, "e/f");
  expect(Kind::kRemoved, "e");
  EXPECT_THAT(guest.run(watch.next()), FailsWith(Code::kNotFound, "is gone"));
}

TEST_F(Files, AWatchThatFallsBehindIsToldSo) {
  put("a");
  put("b");
  auto watch = must(guest.run(guest.connect().watch(at("."), false)));
  const int queue = std::stoi(must(read_file("/proc/sys/fs/inotify/max_queued_events")));
  // Two names in turn, as the kernel merges equal events; and more than the socket holds besides.
  const int changes = queue + 100'000;
  for (int i = 0; i < changes; ++i) ::chmod((folder / (i % 2 == 0 ? "a" : "b")).c_str(), 0644);
  int seen = 0;
  while (next(watch).first != Kind::kOverflowed) ++seen;
  EXPECT_LT(seen, changes);
}

TEST_F(FilesOfUsers, AUserHasOnlyItsOwnRights) {
  put("secret", "s", 0600);
  put("public", "p", 0644);
  EXPECT_THAT(read(at("secret", "nobody")), FailsWith(Code::kForbidden, "secret"));
  EXPECT_THAT(write(at("public", "nobody"), "x"), FailsWith(Code::kForbidden, "public"));
  EXPECT_THAT(write(at("new", "nobody"), "x"), FailsWith(Code::kForbidden, "new"));
  EXPECT_THAT(guest.run(client.remove(at("public", "nobody"), false)), FailsWith(Code::kForbidden, "public"));
  must(guest.run(client.remove(at("public"), false)));  // The same thread is root again.
}

TEST_F(FilesOfUsers, ReplacingAnothersFileKeepsItsOwnerAndDropsItsSetuidBit) {
  put("shared", "old", 04777);
  EXPECT_THAT(write(at("shared", "nobody"), "x", {.mode = 0700}), FailsWith(Code::kForbidden, "mode"));
  const agent::FileInfo info = must(write(at("shared", "nobody"), "new"));
  EXPECT_EQ(info.owner, "root");
  EXPECT_EQ(info.mode, 0777);
  EXPECT_EQ(content("shared"), "new");
}

TEST_F(FilesOfUsers, PrivilegeGivesRootsRightsAndTheUsersName) {
  agent::Location where = at("d/f", "nobody");
  where.privileged = true;
  EXPECT_EQ(must(write(where, "x", {.parents = true})).uid, kNobody);
  EXPECT_EQ(must(guest.run(client.stat(at("d")))).owner, "nobody");
}

}  // namespace
}  // namespace airlock::guest
