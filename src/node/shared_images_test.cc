// What comes before a node's server: its images, and the export of a single machine.
#include "node/shared_images.h"

#include "image/adoption.h"
#include "image/recipe.h"
#include "node/export.h"
#include "node/test_node.h"

namespace airlock::node {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

struct SharedImagesTest : ::testing::Test {
  // The mirror is not a URL, so a run of the recipe fails, and never reaches the network.
  image::Options options(const std::string& machine, std::string_view agent = "agent") const {
    return {.directory = directory / machine / "images", .guest_agent = agent, .mirror = "none"};
  }

  // As a run of the recipe leaves them.
  image::Images make(const std::string& machine, const std::string& layer) const {
    const Path images = options(machine).directory;
    const image::Blob kernel = put_image(images, "kernel");
    const image::Manifest manifest{
        .debian = {image::recipe_digest(), put_image(images, layer), kernel, put_image(images, "modules"),
                   "6"},
        .inputs = "others",
        .images = {.kernel = kernel, .initramfs = kernel, .base_layer = kernel, .kernel_release = "0"}};
    must(replace_file(images / "manifest", to_text(manifest), 0644));
    return must(image::prepare(options(machine)));
  }

  Result<image::Images> join(const std::string& machine, std::string_view agent = "agent") const {
    return prepare_shared_images(*bucket, test_key(), options(machine, agent));
  }

  Path path_of(const std::string& machine, const image::Blob& blob) const {
    return image::blob_path(options(machine).directory, blob);
  }

  TempDir directory;
  std::shared_ptr<TestBucket> bucket = std::make_shared<TestBucket>();
};

TEST_F(SharedImagesTest, OnlyTheFirstNodeNeedsAMirror) {
  EXPECT_THAT(join("b"), FailsWith(Code::kInvalid, "--mirror"));
  // With a hole in it, and zeros to an end that is no page's.
  const std::string layer = random_bytes(kMiB) + std::string(kMiB, '\0') + "x" + std::string(9000, '\0');
  const image::Images made = make("a", layer);
  EXPECT_EQ(must(join("a")), made);
  EXPECT_EQ(must(join("b")), made);
  EXPECT_TRUE(must(read_file(path_of("b", made.base_layer))) == layer);
  EXPECT_EQ(status(path_of("b", made.base_layer)).permissions(), std::filesystem::perms{0444});
  EXPECT_EQ(must(image::load(options("b").directory)), made);

  bucket->take_requests();
  must(join("b"));
  EXPECT_THAT(bucket->take_requests(), Each(Not(HasSubstr("packs/"))));
}

TEST_F(SharedImagesTest, ANodeWithOtherImagesTakesTheClustersAndKeepsItsOwn) {
  const image::Images first = make("a", "the first layer");
  const image::Images second = make("b", "the second layer");
  must(join("a"));
  EXPECT_EQ(must(join("b")), first);
  EXPECT_TRUE(file_exists(path_of("b", second.base_layer)));
}

TEST_F(SharedImagesTest, OfTwoNodesThatPublishAtOnceOneWins) {
  const image::Images first = make("a", "the first layer");
  make("b", "the second layer");
  bucket->before("put image-", [&] {
    must(join("a"));
    return Result<>{};
  });
  EXPECT_EQ(must(join("b")), first);
}

TEST_F(SharedImagesTest, ANewerAgentKeepsTheLayerAndPublishesItsInitramfs) {
  const image::Images old = make("a", "layer");
  must(join("a"));
  const image::Images newer = must(join("b", "a newer agent"));
  EXPECT_EQ(newer.base_layer, old.base_layer);
  EXPECT_NE(newer.initramfs, old.initramfs);
  EXPECT_EQ(must(join("c", "a newer agent")).initramfs, newer.initramfs);
  must(BucketImages(bucket, test_key(), {.is_shared = true})
           .fetch(newer.initramfs.digest, directory / "fetched"));
  EXPECT_EQ(must(sha256_of_file(directory / "fetched")), newer.initramfs.digest);
}

TEST_F(SharedImagesTest, NothingIsTakenThatTheMasterKeyDoesNotVouchFor) {
  make("a", "layer");
  must(join("a"));
  EXPECT_THAT(prepare_shared_images(*bucket, std::string(test_key().size(), 'x'), options("b")),
              FailsWith(Code::kInternal, "wrong master key"));
  bucket->damage("image-packs/");
  EXPECT_THAT(join("b"), FailsWith(Code::kInternal, "fetch image"));
  EXPECT_THAT(must(list_directory(options("b").directory / "blobs")), IsEmpty());
}

TEST_F(SharedImagesTest, AnImageThatIsNotWhatItsDigestSaysIsNeitherPublishedNorAdopted) {
  const image::Images made = make("a", "layer");
  must(replace_file(path_of("a", made.base_layer), "LAYER", 0444));
  EXPECT_THAT(join("a"), FailsWith(Code::kInternal, "is damaged"));
  const auto copy = [&](const image::Blob& blob, const Path& file) {
    return copy_sparse(path_of("a", blob), file, 0600);
  };
  EXPECT_THAT(image::adopt(options("b"), must(image::read_manifest(options("a").directory)), copy),
              FailsWith(Code::kInternal, "not what its digest says"));
}

struct ExportTest : SharedImagesTest {
  Result<> export_machine(const std::string& key = test_key()) {
    return export_to_bucket(directory / "one/state", directory / "one/images", key, bucket,
                            [this](std::string_view line) { said.emplace_back(line); });
  }

  Loop loop;
  ManualClock clock;
  const TenantId acme{"acme"};
  const Kind plain{.size = kTiny};
  TestNode machine{loop, clock, directory / "one", nullptr, "the machine's agent"};
  Kind release = machine.build_release(acme);
  Bases::Pin base = machine.leave_base(release, "release");
  StoredSnapshot built = must(machine.capture(acme, release, base));
  StoredSnapshot bare = must(machine.capture(default_tenant(), plain, machine.leave_base(plain, "plain")));
  std::vector<std::string> said;
};

TEST_F(ExportTest, AnyNodeCanThenWakeWhatTheMachineHadSuspended) {
  const image::Images made = make("one", "layer");
  must(export_machine());
  EXPECT_EQ(must(join("new")), made);
  TestNode node{loop, clock, directory / "node", bucket};
  EXPECT_THAT(must(loop.run(node.snapshots.list())),
              UnorderedElementsAre(release.release->layer(), built, bare));
  EXPECT_EQ(must(node.gather(built))->digest(), base->digest());
  must(node.gather(bare));
  must(must(loop.run(node.snapshots.open(built)))->read_all());
  EXPECT_EQ(must(read_file(node.context.image(sha256("the machine's agent")))), "the machine's agent");

  TestNode alike{loop, clock, directory / "alike", bucket, "the machine's agent"};
  EXPECT_EQ(must(alike.get(release))->digest(), base->digest());
}

TEST_F(ExportTest, GoesOnWhereItWasCutOffAndThenCopiesNothing) {
  bucket->before("put manifests/", [] { return Result<>{fail(Code::kUnavailable, "the bucket is down")}; });
  EXPECT_THAT(export_machine(), FailsWith(Code::kUnavailable, "down"));
  must(export_machine());
  must(TestNode(loop, clock, directory / "node", bucket).gather(built));
  bucket->take_requests();
  must(export_machine());
  EXPECT_THAT(bucket->take_requests(), Each(Not(StartsWith("put "))));
}

TEST_F(ExportTest, RefusesAWrongMasterKeyAndABucketThatKnowsTheTenantByAnotherKey) {
  EXPECT_THAT(export_machine(std::string(test_key().size(), 'x')),
              FailsWith(Code::kInternal, "wrong master key"));
  TestNode(loop, clock, directory / "node", bucket).build_release(acme);
  bucket->take_requests();
  EXPECT_THAT(export_machine(), FailsWith(Code::kConflict, "another key for tenant acme"));
  EXPECT_THAT(bucket->take_requests(), Each(Not(StartsWith("put "))));
}

TEST_F(ExportTest, ALostBaseIsNamedAndHoldsNothingElseBack) {
  must(remove_tree(base->directory));
  must(export_machine());
  EXPECT_THAT(said, Contains(HasSubstr(base->digest())));
  TestNode node{loop, clock, directory / "node", bucket};
  EXPECT_THAT(node.gather(built), FailsWith(Code::kConflict, "missing from the bucket"));
  must(node.gather(bare));
}

TEST_F(ExportTest, AMachineThatJoinsBeforeItsExportKeepsTheBasesOfItsSnapshots) {
  TestNode joined{loop, clock, directory / "one", bucket};
  must(loop.run(joined.bases.evict(0)));
  EXPECT_TRUE(file_exists(base->memory()));
}

}  // namespace
}  // namespace airlock::node
