// Two nodes on one bucket. tests/cluster has the same with real guests.
#include "node/test_node.h"

namespace airlock::node {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

const Kind kPlain{.size = kTiny};
TenantId acme() { return {"acme"}; }
constexpr Duration kUnused = BucketBases::kKeptUnused + 24h;

struct SharingTest : ::testing::Test {
  Result<> collect() { return b.sharing->collect(clock.now()); }
  std::vector<std::string> copies() const { return bucket->names("base-manifests/"); }

  Bases::Pin publish(const Kind& kind) {
    a.leave_base(kind, fmt::format("secret of {}", kind.digest()));
    return a.get_and_share(kind);
  }

  Loop loop;
  ManualClock clock;
  TempDir directory;
  std::shared_ptr<TestBucket> bucket = std::make_shared<TestBucket>();
  TestNode a{loop, clock, directory / "a", bucket};
  TestNode b{loop, clock, directory / "b", bucket};
};

TEST_F(SharingTest, ANodeFetchesABaseRatherThanBootIt) {
  EXPECT_THAT(b.get(kPlain), FailsWith(Code::kUnsupported, "it would boot"));
  const auto ours = publish(kPlain);
  const auto theirs = must(b.get(kPlain));
  EXPECT_EQ(theirs->digest(), ours->digest());
  for (const auto file : {&Base::memory, &Base::state, &Base::disk}) {
    EXPECT_TRUE(must(read_file(std::invoke(file, *theirs))) == must(read_file(std::invoke(file, *ours))));
  }
}

TEST_F(SharingTest, AnotherKindOfHostOrAnotherTenantGetsNoneOfIt) {
  Kind release = a.build_release(acme());
  publish(kPlain);
  publish(release);
  release.release->tenant = {"other"};
  EXPECT_THAT(b.get(release), FailsWith(Code::kNotFound, "manifest is missing"));
  b.vmm.who.host = "another cpu";
  EXPECT_THAT(b.get(kPlain), FailsWith(Code::kUnsupported, "it would boot"));
}

TEST_F(SharingTest, TheFirstToPublishWinsEvenInAPhotoFinish) {
  const auto first = a.leave_base(kPlain, "a");
  b.leave_base(kPlain, "b");
  must(a.get(kPlain));
  std::string recipe;
  for (const std::string& name : a.in("bases")) recipe = name.starts_with("recipe-") ? name : recipe;
  bucket->before("put base-", [&]() -> Result<> {
    TRY(a.sharing->bases().publish(cluster_owner(), *first, a.describe(kPlain, first), clock.now()));
    TRY(a.sharing->bases().lead(cluster_owner(), recipe, a.describe(kPlain, first)));
    return {};
  });
  EXPECT_EQ(b.get_and_share(kPlain)->digest(), first->digest());
  EXPECT_EQ(a.get_and_share(kPlain)->digest(), first->digest());
}

TEST_F(SharingTest, ACapturePublishesItsBaseAndImagesAndAWakeFetchesThemOnce) {
  TestNode old{loop, clock, directory / "old", bucket, "an older agent"};
  const auto base = old.leave_base(kPlain, "old");
  const auto name = must(old.capture(acme(), kPlain, base));
  EXPECT_EQ(must(digest_of_memory(must(b.gather(name))->memory())), base->digest());
  EXPECT_EQ(must(read_file(b.context.image(sha256("an older agent")))), "an older agent");

  bucket->take_requests();
  must(b.gather(name));
  EXPECT_THAT(bucket->take_requests(), Each(Not(HasSubstr(" base-"))));
  EXPECT_THAT(must(loop.run(b.snapshots.list())), ElementsAre(name));
}

TEST_F(SharingTest, AnEarlierImageThatRootHasIsNotFetched) {
  TestNode upgraded{loop, clock, directory / "a", bucket, "a newer agent"};
  bucket->is_down = true;
  must(loop.run(upgraded.sharing->provide_images(upgraded.context, a.context.describe(kTiny))));
  EXPECT_EQ(must(read_file(upgraded.context.image(sha256("agent")))), "agent");
}

TEST_F(SharingTest, ACaptureWhoseBaseCannotBePublishedStoresNothing) {
  const auto base = a.leave_base(kPlain, "a");
  bucket->before("put base-", [] { return Result<>{fail(Code::kUnavailable, "the bucket is down")}; });
  EXPECT_THAT(a.capture(acme(), kPlain, base), FailsWith(Code::kUnavailable, "publish the base"));
  must(replace_file(base->memory(), std::string(kTiny.memory_mib * kMiB, 'x'), 0444));
  EXPECT_THAT(a.capture(acme(), kPlain, base), FailsWith(Code::kInternal, "is damaged"));
  EXPECT_THAT(must(loop.run(a.snapshots.list())), IsEmpty());
  EXPECT_THAT(copies(), IsEmpty());
}

TEST_F(SharingTest, AReleasesBaseIsUnderItsTenantsKey) {
  const Kind release = a.build_release(acme());
  const auto base = publish(release);
  const std::string tenant = to_hex(acme().name);
  EXPECT_THAT(copies(), ElementsAre(StartsWith("base-manifests/" + tenant + ".")));
  for (const std::string& pack : bucket->names("base-packs/")) {
    EXPECT_THAT(must(read_file(bucket->file(pack))), Not(HasSubstr("secret")));
  }
  must(loop.run(b.bases.verify_stored(acme(), a.describe(release, base))));
  must(remove_tree(bucket->file("keys/" + tenant)));
  EXPECT_THAT(loop.run(b.bases.verify_stored(acme(), a.describe(release, base))),
              FailsWith(Code::kConflict, "the key of tenant acme"));
}

TEST_F(SharingTest, AnOutageIsUnavailableAndStopsNoCreateFromABaseThatIsHere) {
  const Kind release = a.build_release(acme());
  publish(kPlain);
  const auto base = publish(release);
  bucket->is_down = true;
  EXPECT_THAT(b.get(kPlain), FailsWith(Code::kUnavailable, "down"));
  EXPECT_THAT(loop.run(b.bases.provide(b.bases.pin(base->digest()), acme(), a.describe(release, base))),
              FailsWith(Code::kUnavailable, "down"));

  bucket->take_requests();
  TestNode restarted{loop, clock, directory / "a", bucket};
  must(loop.run(restarted.bases.evict()));
  must(loop.run(restarted.layers.evict()));
  EXPECT_THAT(restarted.bases.cached_templates(), ElementsAre(release.digest()));
  must(restarted.get(kPlain));
  EXPECT_EQ(must(loop.run(restarted.bases.describe(release))), must(loop.run(a.bases.describe(release))));
  EXPECT_EQ(must(restarted.get(release))->digest(), base->digest());
  EXPECT_THAT(bucket->take_requests(), IsEmpty());
}

TEST_F(SharingTest, ADamagedBaseHereIsFetchedAgain) {
  const auto base = publish(kPlain);
  const auto name = must(a.capture(acme(), kPlain, base));
  must(replace_file(base->memory(), std::string(kTiny.memory_mib * kMiB, 'x'), 0444));
  TestNode restarted{loop, clock, directory / "a", bucket};
  EXPECT_EQ(must(digest_of_memory(must(restarted.gather(name))->memory())), base->digest());
}

TEST_F(SharingTest, ADamagedBaseInTheBucketIsAConflictUntilANodeThatHasItPublishesItAgain) {
  const auto base = publish(kPlain);
  const auto name = must(a.capture(acme(), kPlain, base));
  bucket->damage("base-packs/");
  EXPECT_THAT(b.gather(name), FailsWith(Code::kConflict, base->digest()));
  EXPECT_THAT(b.get(kPlain), FailsWith(Code::kUnsupported, "it would boot"));
  EXPECT_THAT(b.in("bases"), IsEmpty());
  clock.advance(24h);
  must(loop.run(a.bases.share_all()));
  must(b.gather(name));
  EXPECT_EQ(must(b.get(kPlain))->digest(), base->digest());
}

TEST_F(SharingTest, AFetchLeavesTheDisksReserveAlone) {
  const auto base = publish(kPlain);
  const auto name = must(a.capture(acme(), kPlain, base));
  b.free = kMiB + kPageBytes;
  EXPECT_THAT(b.gather(name), FailsWith(Code::kNoSpace, "reserve"));
  EXPECT_THAT(b.sharing->bases().fetch(cluster_owner(), base->digest(), {directory / "draft"}, b.disk),
              FailsWith(Code::kNoSpace, "reserve"));
  b.free = kGiB;
  must(b.gather(name));
}

TEST_F(SharingTest, ANodeOnWhichTheSharedBaseDoesNotRunBootsItsOwnAndLeavesTheOthersTheirs) {
  const auto base = publish(kPlain);
  must(b.get(kPlain));
  must(loop.run(b.bases.forget(kTiny)));
  EXPECT_THAT(b.get(kPlain), FailsWith(Code::kUnsupported, "it would boot"));
  TestNode c{loop, clock, directory / "c", bucket};
  EXPECT_EQ(must(c.get(kPlain))->digest(), base->digest());
}

TEST_F(SharingTest, ABaseThatASnapshotNeedsIsOnlyCachedHere) {
  const auto name = must(a.capture(acme(), kPlain, publish(kPlain)));
  const std::string digest = must(b.gather(name))->digest();
  must(loop.run(b.bases.evict()));
  EXPECT_THAT(b.in("bases"), ElementsAre(digest));
  must(loop.run(b.bases.evict(0)));
  EXPECT_THAT(b.in("bases"), IsEmpty());
  must(b.gather(name));
}

TEST_F(SharingTest, AReleaseThatAnotherNodeRemovedLeavesThisNodesDisk) {
  const Kind release = a.build_release(acme());
  publish(release);
  must(b.get(release));
  EXPECT_THAT(b.bases.cached_templates(), ElementsAre(release.digest()));

  TestNode restarted{loop, clock, directory / "b", bucket};
  EXPECT_THAT(must(loop.run(restarted.layers.find_removed())), IsEmpty());
  must(loop.run(a.snapshots.remove(release.release->layer())));
  EXPECT_THAT(must(loop.run(restarted.layers.find_removed())), ElementsAre(release.release->layer()));
  loop.run(restarted.layers.forget(release.release->layer()));
  must(loop.run(restarted.bases.forget(release.release->image.layer)));
  must(loop.run(restarted.bases.evict()));
  must(loop.run(restarted.layers.evict()));
  EXPECT_THAT(restarted.in("bases"), IsEmpty());
  EXPECT_THAT(restarted.in("layers"), IsEmpty());
  EXPECT_THAT(restarted.bases.cached_templates(), IsEmpty());
}

TEST_F(SharingTest, AReleasesBaseLeavesTheBucketAfterTheReleaseAndItsLastSnapshot) {
  const Kind release = a.build_release(acme());
  const auto name = must(a.capture(acme(), release, publish(release)));
  for (const StoredSnapshot& next : {release.release->layer(), name}) {
    must(collect());
    EXPECT_THAT(copies(), SizeIs(1));
    must(loop.run(a.snapshots.remove(next)));
  }
  must(collect());
  must(collect());
  for (const char* const folder : {"base-manifests/", "base-packs/", "base-doomed/", "recipe-manifests/"}) {
    EXPECT_THAT(bucket->names(folder), IsEmpty()) << folder;
  }
}

TEST_F(SharingTest, ABaseStaysForAWeekAfterTheLastNodeHadUseForIt) {
  publish(kPlain);
  clock.advance(kUnused);
  must(loop.run(a.bases.share_all()));
  clock.advance(BucketBases::kKeptUnused);
  must(collect());
  EXPECT_THAT(copies(), SizeIs(1));
  clock.advance(24h);
  must(collect());
  EXPECT_THAT(copies(), IsEmpty());
  EXPECT_THAT(bucket->names("base-uses/"), IsEmpty());
}

TEST_F(SharingTest, NoBaseGoesWhileASnapshotCannotBeRead) {
  must(a.capture(acme(), kPlain, publish(kPlain)));
  bucket->damage("manifests/");
  clock.advance(kUnused);
  EXPECT_THAT(collect(), FailsWith(Code::kConflict, "cannot be read"));
  EXPECT_THAT(copies(), SizeIs(1));
}

// The parameter is the request of the collection's that the capture comes right before.
struct CaptureDuringCollection : SharingTest, ::testing::WithParamInterface<const char*> {};

TEST_P(CaptureDuringCollection, KeepsItsBase) {
  const auto base = publish(kPlain);
  clock.advance(kUnused);
  const StoredSnapshot name{.tenant = acme(), .id = SnapshotId::random()};
  bucket->before(GetParam(), [&] {
    must(a.sharing->save(name, {.description = a.describe(kPlain, base)}, {}, a.context.images_directory,
                         base.get(), clock.now()));
    return Result<>{};
  });
  must(collect());
  EXPECT_THAT(must(loop.run(b.snapshots.list())), Contains(name));
  must(b.gather(name));
}

INSTANTIATE_TEST_SUITE_P(Moments, CaptureDuringCollection,
                         ::testing::Values("put base-doomed/", "remove base-manifests/",
                                           "remove base-doomed/"));

}  // namespace
}  // namespace airlock::node
