// A server of the test's own, which is stopped, killed and frozen.
#include <csignal>
#include <thread>

#include "base/child.h"
#include "store/postgres/test_rig.h"

namespace airlock::store {
namespace {

using ::testing::Each;

void eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + 2min;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error{"it never came about"};
    std::this_thread::sleep_for(20ms);
  }
}

class Server {
 public:
  explicit Server(std::string scripts) : scripts_{std::move(scripts)} {}
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() { EXPECT_NO_THROW(stop(SIGQUIT)); }

  std::string url(std::string_view user = "airlock") const {
    return fmt::format("postgres:///airlock?host={}&port=5432&user={}", dir_.path().string(), user);
  }
  Database superuser() const { return must(Database::connect(url("postgres"))); }

  // A process that is killed loses nothing for want of fsync.
  void start() {
    if (child_) return;
    child_.emplace(must(Child::start(
        {.argv = {"bash", "-ec", R"(source "$0/common.sh"; source "$0/postgres.sh"; run_postgres "$@")",
                  scripts_, dir_.path(), "", "5432", "-c", "fsync=off", "-c", "autovacuum=off", "-c",
                  "wal_writer_delay=10s"}})));
    eventually([&] { return Database::connect(url()).has_value(); });
  }

  // SIGINT is an orderly stop, and SIGQUIT one in which nothing more is written. Whatever is frozen is
  // killed.
  void stop(int signal) {
    if (!child_) return;
    must(child_->signal(signal));
    for (const pid_t pid : std::exchange(frozen_, {})) ::kill(pid, pid == child_->pid() ? SIGCONT : SIGKILL);
    must(child_->wait(2min));
    child_.reset();
  }

  // So that only a commit that waits for the disk reaches it.
  void freeze_writers() { freeze("backend_type LIKE '%writer'"); }

  void freeze_all() {
    freeze("application_name = 'airlock' AND usename = 'airlock'");
    frozen_.push_back(child_->pid());
    must(child_->signal(SIGSTOP));
  }

  void thaw() {
    for (const pid_t pid : std::exchange(frozen_, {})) ::kill(pid, SIGCONT);
  }

 private:
  void freeze(const std::string& which) {
    for (const Row& row : must(superuser().query("SELECT pid FROM pg_stat_activity WHERE " + which))) {
      ::kill(frozen_.emplace_back(static_cast<pid_t>(row[0].integer())), SIGSTOP);
    }
  }

  std::string scripts_;
  TempDir dir_;
  std::optional<Child> child_;
  std::vector<pid_t> frozen_;
};

struct Outages : NeedsPostgres {
  static void TearDownTestSuite() { server.reset(); }

  void SetUp() override {
    NeedsPostgres::SetUp();
    const char* const scripts = std::getenv("AIRLOCK_TEST_SCRIPTS");
    if (IsSkipped() || scripts == nullptr) GTEST_SKIP() << "needs AIRLOCK_TEST_SCRIPTS";
    if (!server) server = std::make_unique<Server>(scripts);
    server->start();
    Database db = must(Database::connect(server->url()));
    must(migrate(db, migrations()));
    must(db.execute("DELETE FROM tenants"));
    store = must(loop.run(Store::connect(server->url(), take_shard(db, 0))));
  }

  Result<> write(Survives survives, const char* tenant) {
    return loop.run(store->write(survives, adding(tenant)));
  }

  Result<int64_t> connections() {
    return loop.run(store->read([](Database& db) -> Result<int64_t> { return db.connections(); }));
  }

  // Whether it came back as the owner.
  bool reconnects() {
    eventually([&] { return connections() || store->is_stale(); });
    return !store->is_stale();
  }

  static int64_t tenants() {
    Database db = server->superuser();
    return number_from(db, "SELECT count(*) FROM tenants");
  }

  static inline std::unique_ptr<Server> server;
  std::unique_ptr<Store> store;
};

TEST_F(Outages, AfterAnOrderlyStopAStoreGoesOnAndHasSaidEachThingOnce) {
  must(write(Survives::kCrash, "a"));
  log::set_level(log::Level::kInfo);
  ::testing::internal::CaptureStderr();
  server->stop(SIGINT);
  for (int i = 0; i < 3; ++i)
    EXPECT_THAT(write(Survives::kCrash, "b"), FailsWith(Code::kUnavailable, "unreachable"));
  EXPECT_THAT(loop.run(Store::connect(server->url(), {})),
              FailsWith(Code::kUnavailable, "connect to the database"));
  server->start();
  EXPECT_TRUE(reconnects());
  EXPECT_THAT(
      ::testing::internal::GetCapturedStderr(),
      ::testing::MatchesRegex("[^\n]*the database is unreachable: [^\n]*\n[^\n]*reachable again[^\n]*\n"));
  must(write(Survives::kCrash, "b"));
  EXPECT_EQ(tenants(), 2);
  EXPECT_EQ(must(connections()), 2);
}

TEST_F(Outages, ACrashLosesNoWriteThatMustLastWhetherOrNotItSharedItsSync) {
  for (const auto& jobs : {std::vector{adding("a")}, std::vector{adding("b"), adding("c"), adding("d")}}) {
    server->freeze_writers();
    for (const Result<>& outcome : write_together(loop, *store, jobs)) must(outcome);
    server->stop(SIGQUIT);
    server->start();
    ASSERT_TRUE(reconnects());
  }
  EXPECT_EQ(tenants(), 4);
}

TEST_F(Outages, ACommitThatACrashLostMakesTheStoreStaleBeforeItReads) {
  server->freeze_writers();
  must(write(Survives::kCrash, "a"));
  server->stop(SIGQUIT);
  server->start();
  ASSERT_EQ(tenants(), 0);
  EXPECT_FALSE(reconnects());
}

// With a standby that never comes, a commit is made and never acknowledged.
TEST_F(Outages, ACommitInDoubtThatWentThroughMakesTheStoreStale) {
  Database admin = server->superuser();
  const auto set_standby = [&](const std::string& name) {
    must(admin.run_script(fmt::format("ALTER SYSTEM SET synchronous_standby_names = '{}'", name).c_str()));
    must(admin.run_script("SELECT pg_reload_conf()"));
  };
  set_standby("absent");
  auto cutting = std::async(std::launch::async, [&] {
    eventually([&] {
      return !must(admin.query(
                       "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
                  .empty();
    });
  });
  int64_t acknowledged = 0;  // Until the setting has reached every process.
  eventually([&] {
    const Result<> written = write(Survives::kPowerCut, std::to_string(acknowledged).c_str());
    acknowledged += written ? 1 : 0;
    return !written;
  });
  cutting.get();
  set_standby("");
  EXPECT_FALSE(reconnects());
  EXPECT_EQ(tenants(), acknowledged + 1);
}

TEST_F(Outages, ATransactionThatWasCutShortLeavesNothingAndTheStoreGoesOn) {
  const Job cut_short = [](Database& db) -> Result<> {
    TRY(ensure_tenant(db, {"a"}, {}));
    return db.defer("SELECT pg_terminate_backend(pg_backend_pid())");
  };
  EXPECT_THAT(loop.run(store->write(Survives::kPowerCut, cut_short)),
              FailsWith(Code::kUnavailable, "unreachable"));
  EXPECT_TRUE(reconnects());
  EXPECT_EQ(tenants(), 0);
}

TEST_F(Outages, ASilentServerFailsOneJobAndThenThoseBehindItWithoutAnotherWait) {
  const Job asking = [](Database& db) -> Result<> {
    TRY(ensure_tenant(db, {"a"}, {}));
    return {};
  };
  server->freeze_all();
  const auto began = std::chrono::steady_clock::now();
  EXPECT_THAT(write_together(loop, *store, std::vector(30, asking)),
              Each(FailsWith(Code::kUnavailable, "unreachable")));
  EXPECT_LT(std::chrono::steady_clock::now() - began, 2min);  // Each for itself would take longer.
  server->thaw();
  EXPECT_TRUE(reconnects());
  must(write(Survives::kPowerCut, "a"));
}

}  // namespace
}  // namespace airlock::store
