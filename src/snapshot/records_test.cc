#include "snapshot/records.h"

#include "base/test_support.h"

namespace airlock::snapshot {
namespace {

constexpr uint32_t kLargestBox = kWindowBytes + kBoxOverhead;

ChunkRef chunk_at(uint32_t offset, uint32_t length) {
  return {.place = {PackId::random(), offset, length}, .id = {1}};
}

bool is_taken(const Index& index) { return decode_index(encode_index(index)) == index; }
bool is_taken(const std::vector<Window>& list) { return decode_list(encode_list(list), 0) == list; }

TEST(SnapshotRecords, AChunkMustFitInAPackAndHoldAtMostAWindow) {
  const auto is_allowed = [](uint32_t offset, uint32_t length) {
    return is_taken(Index{{0, chunk_at(offset, length)}});
  };
  EXPECT_TRUE(is_allowed(kMostPackBytes - kLargestBox, kLargestBox));
  EXPECT_FALSE(is_allowed(kMostPackBytes - kLargestBox + 1, kLargestBox));
  EXPECT_FALSE(is_allowed(UINT32_MAX, 100));
  EXPECT_FALSE(is_allowed(0, kLargestBox + 1));
  EXPECT_TRUE(is_allowed(0, kBoxOverhead + 1));
  EXPECT_FALSE(is_allowed(0, kBoxOverhead));
}

TEST(SnapshotRecords, GroupsMustRiseAndLieWithinAPart) {
  const ChunkRef chunk = chunk_at(0, 100);
  constexpr uint32_t kGroups = kMostPartBytes / kGroupBytes;
  EXPECT_TRUE(is_taken(Index{{0, chunk}, {kGroups - 1, chunk}}));
  EXPECT_FALSE(is_taken(Index{{kGroups, chunk}}));
  EXPECT_FALSE(is_taken(Index{{1, chunk}, {1, chunk}}));
}

TEST(SnapshotRecords, WindowsMustRiseAndStoreOnlyPagesThatTheyList) {
  using List = std::vector<Window>;
  EXPECT_TRUE(is_taken(List{{.number = 0, .listed = 1}, {1023, 0xFFFF, 0x8000, chunk_at(0, 100)}}));
  EXPECT_FALSE(is_taken(List{{.number = 1, .listed = 1}, {.number = 1, .listed = 2}}));
  EXPECT_FALSE(is_taken(List{{.number = 0, .listed = 0}}));
  EXPECT_FALSE(is_taken(List{{0, 1, 3, chunk_at(0, 100)}}));
  EXPECT_FALSE(decode_list({"\0\4\1\0\0\0", 6}, 0));
}

TEST(SnapshotRecords, TheListOfAFullGroupFitsInAChunk) {
  const std::vector<Window> list(kGroupWindows, {0, 0xFFFF, 0xFFFF, chunk_at(0, 100)});
  EXPECT_LE(encode_list(list).size(), kWindowBytes);
}

TEST(SnapshotRecords, AHeadThatEndsWithinAFieldIsRefused) {
  const Head head{.description = {.kernel = "k", .memory = Description::Memory{.base = "b"}},
                  .packs = {{PackId::random(), kMostPackBytes}}};
  const std::string bytes = encode_head(head);
  EXPECT_TRUE(decode_head(bytes) == head);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(decode_head(bytes.substr(0, size)).has_value(), size == bytes.size() - 20) << size;
  }
}

TEST(SnapshotBox, OpensUpToItsLimitAndNoFurtherCompressedOrNot) {
  Boxer boxer;
  for (const std::string& content : {std::string{"short"}, std::string(5000, 'x')}) {
    std::string box;
    boxer.seal({1}, content, box);
    EXPECT_EQ(must(boxer.open({1}, box, content.size())), content);
    EXPECT_THAT(boxer.open({1}, box, content.size() - 1), FailsWith(Code::kInternal, "holds more than"));
    EXPECT_THAT(boxer.open({2}, box, content.size()), FailsWith(Code::kInternal, "authentication"));
    EXPECT_FALSE(boxer.is_authentic({1}, box.substr(0, kBoxOverhead - 1)));
  }
}

}  // namespace
}  // namespace airlock::snapshot
