// What the tests of PostgreSQL share.
#pragma once

#include <future>

#include "base/log.h"
#include "store/migrations.h"
#include "store/store.h"
#include "store/tenants.h"
#include "store/test_database.h"

namespace airlock::store {

// The `nth` name, from 0, that falls into `shard`.
inline TenantId tenant_in(int shard, int nth = 0) {
  for (int number = 0;; ++number) {
    TenantId tenant{fmt::format("tenant-{}", number)};
    if (shard_of(tenant) == shard && nth-- == 0) return tenant;
  }
}

inline int64_t number_from(Database& db, std::string_view sql, const Parameters& parameters = {}) {
  return must(db.query(sql, parameters)).at(0).at(0).integer();
}

inline Tenure take_shard(Database& db, int shard) {
  return {shard,
          number_from(db, "UPDATE shards SET epoch = epoch + 1 WHERE shard = ? RETURNING epoch", {shard})};
}

using Job = std::function<Result<>(Database&)>;

inline Job adding(std::string tenant) {
  return [tenant = std::move(tenant)](Database& db) {
    return db.defer("INSERT INTO tenants (tenant, created_at) VALUES (?, 0)", {tenant});
  };
}

// Writes that must last, all of which are waiting before the first runs.
inline std::vector<Result<>> write_together(Loop& loop, Store& store, const std::vector<Job>& jobs) {
  std::promise<void> gate;
  std::vector<std::optional<Result<>>> outcomes(jobs.size());
  std::optional<Result<>> held;
  TaskGroup tasks{loop.executor()};
  tasks.spawn(store_in(held, store.read([opened = gate.get_future().share()](Database&) -> Result<> {
    opened.wait();
    return {};
  })));
  for (size_t i = 0; i < jobs.size(); ++i)
    tasks.spawn(store_in(outcomes[i], store.write(Survives::kPowerCut, jobs[i])));
  loop.settle();
  gate.set_value();
  loop.run(tasks.join());
  std::vector<Result<>> results;
  std::ranges::transform(outcomes, std::back_inserter(results),
                         [](const auto& outcome) { return outcome.value(); });
  return results;
}

struct NeedsPostgres : ::testing::Test {
  void SetUp() override {
    if (!tests_use_postgres()) GTEST_SKIP() << "needs AIRLOCK_TEST_DATABASE";
    log::set_level(log::Level::kError);
  }

  Loop loop;
};

// With a schema that is up to date, and a connection with no tenure.
struct InPostgres : NeedsPostgres {
  void SetUp() override {
    NeedsPostgres::SetUp();
    if (IsSkipped()) return;
    db = schema.emplace().connect();
    must(migrate(*db, migrations()));
  }

  std::unique_ptr<Store> take(int shard) {
    return must(loop.run(Store::connect(schema->url(), take_shard(*db, shard))));
  }
  int64_t tenants() { return number_from(*db, "SELECT count(*) FROM tenants"); }

  std::optional<TestSchema> schema;
  std::optional<Database> db;
};

}  // namespace airlock::store
