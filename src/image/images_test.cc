#include "image/images.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/child.h"
#include "base/crypto.h"
#include "base/test_support.h"
#include "image/manifest.h"
#include "image/recipe.h"
#include "image/test_kernel.h"

namespace airlock::image {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::IsEmpty;

// "name mode device content" for each entry of the first archive in `file`.
std::vector<std::string> list_cpio(const Path& file) {
  std::vector<std::string> entries;
  archive* const reader = archive_read_new();
  archive_read_support_format_cpio(reader);
  archive_read_open_filename(reader, file.c_str(), 512);
  for (archive_entry* entry = nullptr; archive_read_next_header(reader, &entry) == ARCHIVE_OK;) {
    std::string content(archive_entry_size(entry), '\0');
    archive_read_data(reader, content.data(), content.size());
    entries.push_back(fmt::format("{} {:o} {}:{} {}", archive_entry_pathname(entry),
                                  archive_entry_mode(entry), archive_entry_rdevmajor(entry),
                                  archive_entry_rdevminor(entry), content));
  }
  archive_read_free(reader);
  return entries;
}

// A directory as a run of the recipe leaves it. The mirror is not a URL, so a test that sets off another run
// gets an error that names --mirror, and never reaches the network.
class ImageDirectory : public testing::Test {
 protected:
  ImageDirectory() {
    must(make_directories(options_.directory / "blobs"));
    record(recipe_digest());
  }

  void record(const std::string& recipe) {
    const Blob stale = put("stale");
    const Manifest manifest{
        .debian = {recipe, put("layer"), put("kernel"), put("modules"), "6.12.1"},
        .inputs = "others",
        .images = {.kernel = stale, .initramfs = stale, .base_layer = stale, .kernel_release = "0"}};
    must(replace_file(options_.directory / "manifest", to_text(manifest), 0644));
  }

  Blob put(std::string_view content) {
    Blob blob{.digest = sha256(content), .size_bytes = content.size()};
    must(replace_file(path_of(blob), content, 0444));
    return blob;
  }

  Path path_of(const Blob& blob) const { return blob_path(options_.directory, blob); }
  std::string content_of(const Blob& blob) const { return must(read_file(path_of(blob))); }

  TempDir dir_;
  std::vector<std::string> said_;
  Options options_{.directory = dir_ / "images",
                   .guest_agent = "agent",
                   .mirror = "none",
                   .progress = [this](std::string_view line) { said_.emplace_back(line); }};
};

TEST_F(ImageDirectory, TheInitramfsHoldsTheAgentAConsoleAndTheStoredModules) {
  const Images images = must(prepare(options_));
  EXPECT_THAT(
      list_cpio(path_of(images.initramfs)),
      ElementsAre("dev 40755 0:0 ", "dev/console 20600 5:1 ", "init 100755 0:0 agent", "modules 40755 0:0 "));
  EXPECT_THAT(content_of(images.initramfs), EndsWith("modules"));
  EXPECT_EQ(sha256(content_of(images.initramfs)), images.initramfs.digest);
  EXPECT_EQ(std::filesystem::status(path_of(images.initramfs)).permissions(), std::filesystem::perms{0444});
  EXPECT_EQ(content_of(images.base_layer), "layer");
  EXPECT_EQ(must(load(options_.directory)), images);
}

TEST_F(ImageDirectory, ARepeatDoesNothingButClearOldScratch) {
  const Images first = must(prepare(options_));
  said_.clear();
  must(make_directories(options_.directory / "scratch/killed/root"));
  EXPECT_EQ(must(prepare(options_)), first);
  EXPECT_THAT(said_, IsEmpty());
  EXPECT_THAT(must(list_directory(options_.directory)), ElementsAre("blobs", "manifest"));
}

TEST_F(ImageDirectory, ANewAgentChangesOnlyTheInitramfsAndOnlyInThatCopy) {
  const Images first = must(prepare(options_));
  must(run_and_capture({.argv = {"cp", "-al", options_.directory, dir_ / "copy"}}));
  options_.guest_agent = "newer";
  const Images second = must(prepare(options_));
  EXPECT_NE(second.initramfs, first.initramfs);
  EXPECT_EQ(second.kernel, first.kernel);
  EXPECT_EQ(second.base_layer, first.base_layer);
  EXPECT_TRUE(file_exists(path_of(first.initramfs)));
  EXPECT_EQ(must(load(dir_ / "copy")), first);
}

TEST_F(ImageDirectory, ALostInitramfsIsNoticedAndMadeAgainTheSame) {
  const Images first = must(prepare(options_));
  must(replace_file(path_of(first.initramfs), "cut", 0444));
  EXPECT_THAT(load(options_.directory), FailsWith(Code::kNotFound, "airlock setup"));
  EXPECT_EQ(must(prepare(options_)).initramfs, first.initramfs);
  EXPECT_EQ(sha256(content_of(first.initramfs)), first.initramfs.digest);
}

TEST_F(ImageDirectory, ANewRecipeMakesTheLayerAgainAndItsFailureKeepsTheOldOne) {
  record("older");
  EXPECT_THAT(prepare(options_), FailsWith(Code::kInvalid, "--mirror"));
  EXPECT_EQ(content_of(must(load(options_.directory)).base_layer), "stale");
}

TEST_F(ImageDirectory, ADamagedManifestIsRepairedButANewerOneIsLeftAlone) {
  must(replace_file(options_.directory / "manifest", "version 1\ngarbage", 0644));
  EXPECT_THAT(prepare(options_), FailsWith(Code::kInvalid, "--mirror"));
  must(replace_file(options_.directory / "manifest", "version 2\n", 0644));
  EXPECT_THAT(prepare(options_), FailsWith(Code::kUnsupported, "upgrade Airlock"));
}

TEST_F(ImageDirectory, TheOperatorsKernelComesWithoutDebiansModulesAndCanBeDropped) {
  options_.kernel = dir_ / "vmlinux";
  must(replace_file(*options_.kernel, fake_vmlinux("6.6.6"), 0600));
  const Images own = must(prepare(options_));
  EXPECT_EQ(own.kernel_release, "6.6.6");
  EXPECT_EQ(content_of(own.kernel), fake_vmlinux("6.6.6"));
  EXPECT_THAT(content_of(own.initramfs), testing::Not(EndsWith("modules")));

  options_.kernel.reset();
  EXPECT_EQ(content_of(must(prepare(options_)).kernel), "kernel");
}

TEST_F(ImageDirectory, ABadKernelIsRefusedBeforeTheLongStep) {
  record("older");
  options_.kernel = dir_ / "notes.txt";
  must(replace_file(*options_.kernel, "text", 0600));
  EXPECT_THAT(prepare(options_), FailsWith(Code::kInvalid, "notes.txt"));
  EXPECT_THAT(said_, IsEmpty());
}

}  // namespace
}  // namespace airlock::image
