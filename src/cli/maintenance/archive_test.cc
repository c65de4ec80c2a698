#include <fcntl.h>
#include <unistd.h>

#include <map>

#include "base/extents.h"
#include "base/test_support.h"
#include "cli/maintenance/archive_reader.h"
#include "cli/maintenance/archive_writer.h"
#include "store/migrations.h"

namespace airlock::cli::maintenance {
namespace {

using testing::ElementsAre;
using Then = ArchiveWriter::Then;

Label usual_label() {
  return {.version = "1.2.3",
          .schema = store::migrations().size(),
          .made_at = "2030-01-02T03:04:05Z",
          .key_fingerprint = std::string(64, 'f')};
}

// Each file as its size and its pages that are not zeros.
struct Collector final : ArchiveSink {
  struct File {
    uint64_t size = 0;
    std::map<uint64_t, char> bytes;
    bool operator==(const File&) const = default;
  };

  Result<> label(const Label& /*label*/) override { return {}; }
  Result<> link(const std::string& /*name*/, const std::string& /*target*/) override { return {}; }
  Result<> file(const std::string& name, const Place& /*place*/, uint64_t size) override {
    last = &(files[name] = {.size = size});
    return {};
  }
  Result<> write(uint64_t offset, std::string_view data) override {
    for (size_t at = data.find_first_not_of('\0'); at < data.size();
         at = data.find_first_not_of('\0', at + 1))
      last->bytes[offset + at] = data[at];
    return {};
  }

  std::map<std::string, File> files;
  File* last = nullptr;
};

class Archive : public testing::Test {
 protected:
  ArchiveWriter stretch() {
    return must(ArchiveWriter::open([this](std::string_view piece) {
      bytes += piece;
      return Result<>{};
    }));
  }

  // In two stretches, as a backup is.
  void make(const std::map<std::string, Path>& files = {}) {
    {
      ArchiveWriter first = stretch();
      must(first.add_text(kLabelEntry, to_text(usual_label())));
      must(first.add_directory(kStateEntry));
      must(first.finish(Then::kMore));
    }
    ArchiveWriter second = stretch();
    must(second.add_text("state/airlock.db", "rows"));
    for (const auto& [name, source] : files) must(second.add_file(name, source));
    must(second.add_text(kEndEntry, "a note\n"));
    must(second.finish(Then::kNothing));
  }

  Result<std::vector<std::string>> read(std::string_view rest, size_t at_once = kMiB) {
    found.files.clear();
    return read_archive(
        [&](std::span<char> buffer) {
          const size_t count = rest.copy(buffer.data(), std::min(buffer.size(), at_once));
          rest.remove_prefix(count);
          return Result<size_t>{count};
        },
        found);
  }

  std::string bytes;
  Collector found;
  TempDir dir;
};

TEST_F(Archive, KeepsDataAndHolesWhereverTheyLie) {
  const std::vector<Collector::File> shapes{{.size = 0},
                                            {.size = 5 * kMiB},
                                            {.size = 1, .bytes = {{0, 'a'}}},
                                            {.size = 3 * kMiB + 1, .bytes = {{3 * kMiB, 'b'}}},
                                            {.size = 3 * kMiB, .bytes = {{kMiB - 1, 'c'}, {kMiB, 'd'}}},
                                            {.size = 20 * kGiB, .bytes = {{0, 'e'}, {9 * kGiB + 7, 'f'}}}};
  std::map<std::string, Path> sources;
  std::map<std::string, Collector::File> wanted;
  for (const Collector::File& shape : shapes) {
    const std::string name = fmt::format("state/lives/{}/disk", sources.size());
    const Path path = dir / std::to_string(sources.size());
    const Fd file = must(open_file(path, O_WRONLY | O_CREAT));
    ASSERT_EQ(::ftruncate(file.get(), static_cast<off_t>(shape.size)), 0);
    for (const auto& [offset, byte] : shape.bytes) must(write_at(file, offset, {&byte, 1}));
    sources[name] = path;
    wanted[name] = shape;
  }
  make(sources);
  EXPECT_THAT(must(read(bytes)), ElementsAre("a note"));
  found.files.erase("state/airlock.db");
  EXPECT_TRUE(found.files == wanted);
  EXPECT_LT(bytes.size(), 8 * kKiB);
}

TEST_F(Archive, IsReadInPiecesOfAnySize) {
  make();
  EXPECT_THAT(must(read(bytes, 1)), ElementsAre("a note"));
}

TEST_F(Archive, IsRefusedWhereverItIsCutShort) {
  make();
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THAT(read(bytes.substr(0, size)), FailsWith(Code::kInvalid, "truncated")) << size;
}

TEST_F(Archive, NeverGivesOtherContentAfterABitIsFlipped) {
  make();
  must(read(bytes));
  const auto whole = found.files;
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string flipped = bytes;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << bit % 8));
    if (const auto notes = read(flipped)) {
      EXPECT_TRUE(found.files == whole && *notes == std::vector<std::string>{"a note"}) << bit;
    }
  }
}

TEST_F(Archive, IsRefusedWithAnotherAfterIt) {
  make();
  EXPECT_THAT(read(bytes + bytes), FailsWith(Code::kInvalid, "after its end"));
}

TEST_F(Archive, PassesOnAFailureToWrite) {
  ArchiveWriter writer =
      must(ArchiveWriter::open([](std::string_view) -> Result<> { return fail(Code::kNoSpace, "full"); }));
  const Result<> added = writer.add_text(kLabelEntry, "text");
  EXPECT_THAT(added ? writer.finish(Then::kMore) : added, FailsWith(Code::kNoSpace, "full"));
}

TEST(BackupLabel, IsReadUpToThisProgramsSchemaAndNoFurther) {
  Label label = usual_label();
  EXPECT_EQ(must(parse_label(to_text(label))), label);
  EXPECT_THAT(parse_label(to_text(label) + "more 1\n"), FailsWith(Code::kInvalid, "damaged"));
  ++label.schema;
  EXPECT_THAT(parse_label(to_text(label)), FailsWith(Code::kUnsupported, "Airlock 1.2.3"));
}

TEST(BackupLayout, HasNoPlaceForANameThatLeadsElsewhere) {
  EXPECT_TRUE(place_of("state/lives/a.1/disk"));
  for (const char* const name :
       {"state/lives/../disk", "state/lives/./disk", "state/lives//disk", "/state/lives/a/disk",
        "state/lives/a/disk/", "state/lives/a\n/disk", "state/bases/recipe-a/memory", "state/airlock.db-wal",
        "state/snapshots/keys/..", "images/blobs/short", "vmm/draft/qemu", "lock", ""}) {
    EXPECT_FALSE(place_of(name)) << name;
  }
}

}  // namespace
}  // namespace airlock::cli::maintenance
