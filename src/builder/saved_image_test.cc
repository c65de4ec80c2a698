#include "builder/saved_image.h"

#include "builder/test_archives.h"
#include "builder/test_images.h"

namespace airlock::builder {
namespace {

using testing::ElementsAre;

Member blob(const std::string& bytes) { return file("blobs/sha256/" + digest_of(bytes).substr(7), bytes); }

class SavedImage : public WithTree {
 protected:
  Result<RunDefaults> load(const std::vector<Member>& members) const {
    return unpack_saved_image(input_from(tar_of(members, ARCHIVE_FILTER_GZIP)), folder / "scratch", tree);
  }
  Result<RunDefaults> load_layout(const std::vector<std::string>& listed) const {
    return load({blob(layer), blob(config), blob(manifest), file("index.json", index_of(listed))});
  }
  Result<RunDefaults> load_dockers(const Member& layer_file, const std::string& listing = kListing) const {
    return load({layer_file, soft_link("b/layer.tar", "../a/layer.tar"), file("c.json", config),
                 file("manifest.json", listing), file("index.json", R"({"manifests":null})")});
  }

  static constexpr const char* kListing = R"([{"Config":"c.json","Layers":["b/layer.tar"]}])";
  const std::vector<Member> files{file("hello", "hi")};
  const std::string layer = tar_of(files);
  const std::string config = config_of(layer);
  const std::string manifest = manifest_of(config, {descriptor_of(layer, kLayerType)});
};

TEST_F(SavedImage, AnOciLayoutGivesItsFilesAndDefaults) {
  EXPECT_EQ(must(load_layout({descriptor_of(manifest)})),
            (RunDefaults{.user = "app", .cwd = "/srv", .env = {{"A", "1=2"}}}));
  EXPECT_THAT(listing(), ElementsAre("hello=hi"));
  EXPECT_FALSE(file_exists(folder / "scratch"));
}

TEST_F(SavedImage, DockersOwnLayoutMayHaveLinkedOrCompressedLayers) {
  EXPECT_EQ(must(load_dockers(file("a/layer.tar", layer))).user, "app");
  EXPECT_TRUE(load_dockers(file("a/layer.tar", tar_of(files, ARCHIVE_FILTER_GZIP))));
  EXPECT_THAT(listing(), ElementsAre("hello=hi"));
}

TEST_F(SavedImage, SeveralImagesAreRefusedButSeveralTagsAndPlatformsAreNot) {
  EXPECT_TRUE(
      load_layout({descriptor_of(manifest), descriptor_of(manifest), descriptor_for("other", "arm64")}));
  EXPECT_THAT(load_layout({descriptor_of(manifest), descriptor_of("other")}),
              FailsWith(Code::kUnsupported, "several images (2)"));
  EXPECT_THAT(load_dockers(file("a/layer.tar", layer), "[{},{}]"),
              FailsWith(Code::kUnsupported, "several images (2)"));
}

TEST_F(SavedImage, ACorruptLayerIsNamed) {
  const std::string other = tar_of({file("hello", "ho")});
  const auto is_named = FailsWith(Code::kInvalid, digest_of(layer) + ": it is corrupt");
  EXPECT_THAT(load_dockers(file("a/layer.tar", other)), is_named);
  EXPECT_THAT(load({file(blob(layer).entry.path, other), blob(config), blob(manifest),
                    file("index.json", index_of({descriptor_of(manifest)}))}),
              is_named);
}

TEST_F(SavedImage, OnlyTheArchivesOwnRegularFilesAreRead) {
  must(replace_file(folder / "outside", layer, 0644));
  EXPECT_THAT(load_dockers(soft_link("a/layer.tar", folder / "outside")),
              FailsWith(Code::kInvalid, "lacks the file"));
  EXPECT_THAT(load_dockers({.entry = {.path = "a/layer.tar", .mode = S_IFIFO}}),
              FailsWith(Code::kInvalid, "lacks the file"));
}

TEST_F(SavedImage, ARootFileSystemIsNotAnImage) {
  EXPECT_THAT(load(files), FailsWith(Code::kInvalid, "the archive is not an image"));
}

}  // namespace
}  // namespace airlock::builder
