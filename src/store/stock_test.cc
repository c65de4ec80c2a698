#include "store/stock.h"

#include "base/test_support.h"
#include "store/layers.h"
#include "store/migrations.h"
#include "store/tenants.h"
#include "store/test_database.h"

namespace airlock::store {
namespace {

struct Stock : ::testing::Test {
  Stock() {
    must(migrate(db, migrations()));
    must(ensure_tenant(db, tenant, {}));
  }

  SnapshotId add(std::optional<SnapshotId> like, uint64_t logical, uint64_t stored) {
    const SnapshotId id = SnapshotId::random();
    must(insert_layer(db, tenant, id));
    must(complete_layer(db, {.tenant = tenant, .id = id, .like = like},
                        {.logical_bytes = logical, .stored_bytes = stored}));
    return id;
  }

  StockId name(SnapshotId id) const { return {StockId::Kind::kLayer, tenant, id.text()}; }

  StockItem item(SnapshotId id) {
    const auto stock = must(take_stock(db));
    return stock.at(static_cast<size_t>(std::ranges::find(stock, name(id), &StockItem::id) - stock.begin()));
  }

  TestDatabase place;
  Database db = place.open();
  TenantId tenant{"ours"};
};

TEST_F(Stock, ChunksThatOutliveTheirLayerCountForEachChildUpToItsSize) {
  const SnapshotId root = add({}, 1000, 600);
  const SnapshotId middle = add(root, 1100, 60);
  const SnapshotId leaf = add(middle, 1110, 6);
  const SnapshotId emptied = add(middle, 50, 1);
  EXPECT_EQ(item(leaf).stored_bytes, 6U);
  must(evict(db, name(middle)));
  EXPECT_EQ(item(leaf).stored_bytes, 66U);
  must(evict(db, name(root)));
  EXPECT_EQ(item(leaf).stored_bytes, 666U);
  EXPECT_EQ(item(emptied).stored_bytes, 50U);
}

TEST_F(Stock, ALayerThatSharesWithWhatIsNotCountedCountsWhole) {
  const SnapshotId gone = add({}, 1000, 600);
  must(evict(db, name(gone)));
  EXPECT_EQ(item(add(gone, 1100, 60)).stored_bytes, 1100U);
  EXPECT_EQ(item(add(SnapshotId::random(), 1100, 60)).stored_bytes, 1100U);
}

TEST_F(Stock, AUseReachesEveryAncestorAndNeverGoesBack) {
  const SnapshotId root = add({}, 1, 1);
  const SnapshotId leaf = add(add(root, 1, 1), 1, 1);
  must(record_use(db, name(leaf), Time{5s}));
  EXPECT_EQ(item(root).used_at, Time{5s});
  must(record_use(db, name(root), Time{9s}));
  must(record_use(db, name(leaf), Time{7s}));
  EXPECT_EQ(item(root).used_at, Time{9s});
  EXPECT_EQ(item(leaf).used_at, Time{7s});
  EXPECT_GT(item(leaf).depth, item(root).depth);
}

}  // namespace
}  // namespace airlock::store
