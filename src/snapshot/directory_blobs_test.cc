#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "base/test_support.h"
#include "snapshot/blobs.h"

namespace airlock::snapshot {
namespace {

using testing::IsEmpty;
using testing::UnorderedElementsAre;

struct DirectoryBlobsTest : testing::Test {
  Result<> put(std::vector<Blob> some) const { return blobs->put(some); }

  Result<std::string> get(const std::string& name, uint64_t offset = 0, size_t size = 100) const {
    std::string bytes(size, '\0');
    TRY(const size_t count, blobs->get(name, offset, bytes));
    return bytes.substr(0, count);
  }

  // For a child process, whose writes then stop part of the way through the second blob.
  Result<> put_past_a_limit(void (*on_limit)(int)) const {
    const rlimit limit{.rlim_cur = 1000, .rlim_max = 1000};
    ::setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, on_limit);
    return put({{"f/small", "1"}, {"f/large", std::string(2000, 'x')}});
  }

  std::vector<std::string> drafts() const { return must(list_directory(root / ".drafts")); }

  const TempDir dir;
  const Path root = dir / "blobs";
  std::unique_ptr<Blobs> blobs = must(open_directory_blobs(root));
};

TEST_F(DirectoryBlobsTest, GivesRangesOfWhatWasPutAndOnlyToItsOwner) {
  must(put({{"f/a", "0123456789"}, {"g/empty", ""}}));
  EXPECT_EQ(must(get("f/a", 2, 3)), "234");
  EXPECT_EQ(must(get("f/a", 8)), "89");
  EXPECT_EQ(must(get("f/a", 11)), "");
  EXPECT_EQ(must(get("g/empty")), "");
  EXPECT_THAT(get("f/b"), FailsWith(Code::kNotFound, "f/b"));
  EXPECT_THAT(drafts(), IsEmpty());
  for (const Path& path : {root, root / "f", root / "f/a"}) {
    EXPECT_EQ(static_cast<int>(std::filesystem::status(path).permissions()) & 077, 0) << path;
  }
}

TEST_F(DirectoryBlobsTest, NeverReplacesABlobAndThenDoesNotStoreTheLast) {
  must(put({{"f/a", "first"}}));
  EXPECT_THAT(put({{"f/a", "second"}, {"f/last", "x"}}), FailsWith(Code::kAlreadyExists, "f/a"));
  EXPECT_EQ(must(get("f/a")), "first");
  EXPECT_THAT(must(blobs->list("f/")), UnorderedElementsAre("f/a"));
  EXPECT_THAT(drafts(), IsEmpty());
}

TEST_F(DirectoryBlobsTest, ListsByPrefixAndRemovesWhatIsThere) {
  must(put({{"f/a.1", "1"}, {"f/a.2", "22"}, {"f/b.1", "333"}, {"g/a.1", "4444"}}));
  EXPECT_THAT(must(blobs->list("f/a.")), UnorderedElementsAre("f/a.1", "f/a.2"));
  EXPECT_THAT(must(blobs->list("h/")), IsEmpty());
  EXPECT_EQ(must(blobs->remove(std::vector<std::string>{"f/a.2", "f/none", "g/a.1", "h/none"})), 6);
  EXPECT_THAT(must(blobs->list("f/")), UnorderedElementsAre("f/a.1", "f/b.1"));
}

TEST_F(DirectoryBlobsTest, RefusesANameThatCouldLeadElsewhere) {
  for (const std::string name : {"", "a", "a/", "/a", "../a", "a/..", "a/b/c", ".drafts/a"}) {
    EXPECT_THAT(put({{name, "x"}}), FailsWith(Code::kInvalid, "not the name of a blob")) << name;
    EXPECT_THAT(get(name), FailsWith(Code::kInvalid, "not the name of a blob"));
    EXPECT_THAT(blobs->remove({&name, 1}), FailsWith(Code::kInvalid, "not the name of a blob"));
  }
}

TEST_F(DirectoryBlobsTest, AWriteThatFailsHalfWayLeavesNothing) {
  EXPECT_EXIT(::_exit(put_past_a_limit(SIG_IGN) ? 0 : 1), testing::ExitedWithCode(1), "");
  EXPECT_THAT(must(blobs->list("f/")), IsEmpty());
  EXPECT_THAT(drafts(), IsEmpty());
}

TEST_F(DirectoryBlobsTest, ADeathHalfWayLeavesOnlyDraftsWhichTheNextProcessSweeps) {
  EXPECT_EXIT(must(put_past_a_limit([](int) { ::_exit(2); })), testing::ExitedWithCode(2), "");
  EXPECT_THAT(must(blobs->list("f/")), IsEmpty());
  EXPECT_EQ(must(blobs->sweep()), 0);  // It takes them for those of a put that is under way.
  blobs = must(open_directory_blobs(root));
  EXPECT_EQ(must(blobs->sweep()), 1001);
  EXPECT_THAT(drafts(), IsEmpty());
}

}  // namespace
}  // namespace airlock::snapshot
