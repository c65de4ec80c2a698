#include <rapidcheck.h>
#include <sys/sysmacros.h>

#include "builder/test_archives.h"

namespace airlock::builder {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;

class Unpack : public WithTree {};

TEST_F(Unpack, ReadsEachCompression) {
  for (const int filter :
       {ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_ZSTD, ARCHIVE_FILTER_XZ, ARCHIVE_FILTER_BZIP2}) {
    must(unpack(input_from(tar_of({file("a", std::to_string(filter))}, filter)), tree, Dialect::kLayer));
    EXPECT_THAT(listing(), ElementsAre(fmt::format("a={}", filter)));
  }
}

// As eStargz and zstd:chunked layers are made.
TEST_F(Unpack, ReadsAStreamThatWasCompressedInParts) {
  const std::string skippable{"\x50\x2A\x4D\x18\3\0\0\0toc", 11};
  for (const int filter : {ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_ZSTD}) {
    const std::string whole = tar_of({file("a", "first"), file("b", std::to_string(filter))});
    const std::string between = filter == ARCHIVE_FILTER_ZSTD ? skippable : "";
    std::string parts;
    for (size_t at = 0; at < whole.size(); at += 515)
      parts += compressed(whole.substr(at, 515), filter) + between;
    must(unpack(input_from(parts), tree, Dialect::kLayer));
    EXPECT_THAT(listing(), ElementsAre("a=first", fmt::format("b={}", filter)));
  }
}

TEST_F(Unpack, ALayerMayEndWithTheLastByteOfAFileAndNoSooner) {
  const std::string whole = tar_of({file("a", "content")});
  const size_t end = whole.find("content") + 7;
  const auto cut = [&](size_t size, Dialect dialect) {
    return unpack(input_from(compressed(whole.substr(0, size), ARCHIVE_FILTER_GZIP)), tree, dialect);
  };
  EXPECT_THAT(cut(end - 1, Dialect::kLayer), FailsWith(Code::kInvalid, "corrupt"));
  EXPECT_THAT(cut(end, Dialect::kPlain), FailsWith(Code::kInvalid, "corrupt"));
  EXPECT_TRUE(cut(1024, Dialect::kLayer));
  EXPECT_TRUE(cut(end, Dialect::kLayer));
  EXPECT_THAT(listing(), ElementsAre("a=content"));
}

TEST_F(Unpack, ADirectoryHasOnlyTheAttributesOfItsLastLayer) {
  Member folder_entry = directory("d");
  for (const char* const name : {"trusted.lower", "trusted.upper"}) {
    folder_entry.entry.attributes = {{name, "1"}};
    must(apply({folder_entry}));
  }
  EXPECT_THAT(describe("d").attributes, ElementsAre(Key("trusted.upper")));
}

TEST_F(Unpack, TakesAnEmptyLayer) {
  EXPECT_TRUE(unpack(input_from(""), tree, Dialect::kLayer));
  EXPECT_TRUE(unpack(input_from(tar_of({}, ARCHIVE_FILTER_GZIP)), tree, Dialect::kLayer));
}

TEST_F(Unpack, KeepsOwnersSetuidBitsCapabilitiesAndTimes) {
  const std::string net_raw{"\1\0\0\2\0\x20\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 20};
  Member ping = file("bin/ping", "x", 06755, {.uid = 7, .gid = 3'000'000'000});
  ping.entry.attributes = {{"security.capability", net_raw}};
  Member bin = directory("bin", 01750);
  bin.entry.modified.tv_sec = ping.entry.modified.tv_sec = 1000;
  must(apply({bin, ping}));

  const Entry made = describe("bin/ping");
  EXPECT_EQ(made.mode, S_IFREG | 06755);
  EXPECT_EQ(made.owner, ping.entry.owner);
  EXPECT_EQ(made.attributes, ping.entry.attributes);
  EXPECT_EQ(made.modified.tv_sec, 1000);
  EXPECT_EQ(describe("bin").mode, S_IFDIR | 01750);
  EXPECT_EQ(describe("bin").modified.tv_sec, 1000);
}

TEST_F(Unpack, KeepsTheBytesOfNames) {
  const std::vector<std::string> names{"e\xCC\x81", "\xC3\xA9", "\xFF" + std::string(200, 'a')};
  must(apply({file(names[0]), soft_link(names[1], names[0]), hard_link(names[2], names[0])}));
  EXPECT_THAT(listing(), ElementsAre(names[0] + "=", names[1] + "->" + names[0], names[2] + "="));
}

TEST_F(Unpack, MakesDevicesAndPipes) {
  must(apply({{.entry = {.path = "null", .mode = S_IFCHR | 0666, .device = makedev(1, 3)}},
              {.entry = {.path = "pipe", .mode = S_IFIFO | 0600}}}));
  EXPECT_EQ(describe("null").device, makedev(1, 3));
  EXPECT_EQ(describe("pipe").mode, S_IFIFO | 0600);
}

TEST_F(Unpack, AHardLinkSharesItsFileUntilOneIsReplaced) {
  must(apply({file("a", "old"), hard_link("b", "./a"), hard_link("a", "a")}));
  must(apply({hard_link("c", "b")}));
  EXPECT_TRUE(describe("a").shared_inode && describe("a").shared_inode == describe("c").shared_inode);
  must(apply({file("a", "new")}));
  EXPECT_THAT(listing(), ElementsAre("a=new", "b=old", "c=old"));
}

TEST_F(Unpack, AnEntryReplacesOneOfAnotherType) {
  must(apply({file("a/b"), file("c"), soft_link("d", "a")}));
  must(apply({directory("d"), file("a"), directory("c")}));
  EXPECT_THAT(listing(), ElementsAre("a=", "c/", "d/"));
}

TEST_F(Unpack, AWhiteoutHidesOnlyWhatLowerLayersHave) {
  must(apply({file("gone/a"), file("both/old"), file("kept")}));
  must(apply({file(".wh.gone"), file("both/new"), file(".wh.both"), file("no/.wh.such")}));
  EXPECT_THAT(listing(), ElementsAre("both/", "both/new=", "kept="));
}

TEST_F(Unpack, AnOpaqueDirectoryKeepsItsOwnLayersFilesWhereverItsMarkIs) {
  must(apply({file("d/old"), file("d/sub/old"), file("other")}));
  must(apply({file("d/sub/early"), file("d/.wh..wh..opq"), file("d/late")}));
  EXPECT_THAT(listing(), ElementsAre("d/", "d/late=", "d/sub/", "d/sub/early=", "other="));
}

TEST_F(Unpack, OnlyALayerHasWhiteouts) {
  EXPECT_THAT(listing_of(new_tree("plain", {file("a"), file(".wh.a")})), ElementsAre(".wh.a=", "a="));
}

TEST_F(Unpack, AnImageCannotInstructTheOverlay) {
  Member redirected = directory("d");
  redirected.entry.attributes = {{"trusted.overlay.redirect", "/etc"}, {"trusted.other", "1"}};
  must(apply({file("a"), redirected, {.entry = {.path = "a", .mode = S_IFCHR}}}));
  EXPECT_THAT(listing(), ElementsAre("d/"));
  EXPECT_THAT(describe("d").attributes, ElementsAre(Key("trusted.other")));
}

TEST_F(Unpack, PathsAndLinksResolveInsideTheTree) {
  const Tree outside = new_tree("outside", {file("canary", "safe")});
  must(apply({file("../outside/a"), soft_link("up", "../../outside"), file("up/b"), file("up/.wh.canary"),
              soft_link("far", outside.at("")), file("far/c"), soft_link("f", outside.at("canary")),
              file("f")}));
  EXPECT_THAT(listing_of(outside), ElementsAre("canary=safe"));
  EXPECT_THAT(listing("outside"), ElementsAre("a=", "b="));
  EXPECT_THAT(listing(normal(outside.at(""))), ElementsAre("c="));
  EXPECT_THAT(apply({hard_link("h", "far/canary")}), FailsWith(Code::kNotFound, "/h: link it"));
}

TEST_F(Unpack, NoSequenceOfEntriesReachesOutside) {
  const Tree outside = new_tree("outside", {file("a", "safe"), directory("b")});
  EXPECT_TRUE(rc::check([&] {
    const auto path =
        rc::gen::element<std::string>("a", "b", "a/a", "a/b", "b/a", "a/b/a", "a/.wh.a", "a/.wh.b",
                                      "b/.wh..wh..opq", "../outside/a", "../outside", outside.at(""));
    std::vector<Member> members;
    for (int left = *rc::gen::inRange(1, 8); left > 0; --left) {
      members.push_back(*rc::gen::element(file(*path), directory(*path, 0700), soft_link(*path, *path),
                                          hard_link(*path, *path)));
    }
    const Scratch scratch = must(Scratch::make(folder / "scratch"));
    std::ignore = unpack(input_from(tar_of(members)), scratch.tree(), Dialect::kLayer);
    RC_ASSERT(listing_of(outside) == (std::vector<std::string>{"a=safe", "b/"}));
    RC_ASSERT(!must(outside.describe("a")).shared_inode);
    RC_ASSERT(must(outside.describe("b")).mode == (S_IFDIR | 0755U));
  }));
}

TEST_F(Unpack, RefusesWhatCannotBeAFile) {
  EXPECT_THAT(apply({file("d/.wh...")}), FailsWith(Code::kInvalid, "names no file"));
  EXPECT_THAT(apply({soft_link(".", "elsewhere")}),
              FailsWith(Code::kInvalid, "the root can only be a directory"));
  EXPECT_THAT(apply({soft_link("loop", "loop"), file("loop/a")}),
              FailsWith(Code::kInvalid, "symbolic links"));
  EXPECT_THAT(apply({file("f"), file("f/a")}), FailsWith(Code::kInvalid, "/f is not a directory"));
  EXPECT_THAT(apply({file("g", "", 04755, {.uid = UINT32_MAX})}), FailsWith(Code::kInvalid, "out of range"));
}

TEST_F(Unpack, BoundsEntriesAndUnpackedBytes) {
  const std::vector members{file("a"), file("b", std::string(100'000, 'x'))};
  const size_t size = tar_of(members).size();
  const auto within = [&](UnpackLimits limits) {
    return unpack(input_from(tar_of(members, ARCHIVE_FILTER_GZIP)), tree, Dialect::kLayer, limits);
  };
  EXPECT_TRUE(within({.entries = 2, .bytes = size}));
  EXPECT_THAT(within({.entries = 1}), FailsWith(Code::kTooLarge, "at most 1 entries"));
  EXPECT_THAT(within({.bytes = size - 1}),
              FailsWith(Code::kTooLarge, "an unpacked archive may have at most"));
}

TEST_F(Unpack, ACorruptLayerIsNamedByItsDigest) {
  const std::string whole = tar_of({file("a", "content")});
  const Blob blob{.digest = digest_of(whole), .size = whole.size()};
  const auto given = [&](std::string bytes) {
    return unpack_layer(verified(input_from(std::move(bytes)), blob), tree, blob.digest);
  };
  const auto is_corrupt = [&](const std::string& how) {
    return FailsWith(Code::kInvalid, fmt::format("layer {}: it is corrupt: {}", blob.digest, how));
  };
  EXPECT_TRUE(given(whole));
  for (const size_t at : {size_t{0}, whole.find("content"), whole.size() - 1}) {
    EXPECT_THAT(given(std::string{whole}.replace(at, 1, "!")), is_corrupt("its bytes have the digest"));
  }
  EXPECT_THAT(given(whole + '\0'), is_corrupt("it has more"));
  EXPECT_THAT(given(whole.substr(0, 700)), is_corrupt("it has fewer"));
}

TEST_F(Unpack, RefusesWhatIsNotATarArchive) {
  EXPECT_THAT(unpack(input_from(std::string(2000, 'x')), tree, Dialect::kPlain),
              FailsWith(Code::kInvalid, "not a tar archive"));
  EXPECT_THAT(listing(), IsEmpty());
}

}  // namespace
}  // namespace airlock::builder
