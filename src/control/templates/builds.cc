// What clients ask of builds.
#include "control/templates/builds.h"

#include <algorithm>

#include "base/log.h"
#include "control/templates/run.h"
#include "store/builds.h"
#include "store/housekeeping.h"
#include "store/store.h"
#include "store/templates.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;

constexpr size_t kMostLinesAtOnce = 1000;

std::vector<std::string> uploads_of(const Recipe& recipe) {
  std::vector<std::string> keys;
  for (const recipe::Stage& stage : recipe.stages) {
    if (const auto* const archive = std::get_if<recipe::Archive>(&stage.source))
      keys.push_back(archive->upload);
    for (const recipe::Step& step : stage.steps) {
      const auto* const copy = std::get_if<recipe::Copy>(&step.action);
      const auto* const from = copy != nullptr ? std::get_if<recipe::FromUpload>(&copy->from) : nullptr;
      if (from != nullptr) keys.push_back(from->upload);
    }
  }
  return keys;
}

Result<> record_opening(Database& db, const Build& build) {
  if (!build.target.name.empty()) TRY(store::count_build(db, build.tenant, build.target, build.created_at));
  return store::insert_build(db, build);
}

Result<Build> get_waiting_build(Database& db, const TenantId& tenant, BuildId id) {
  TRY(Build build, store::get_build(db, tenant, id));
  if (build.state == BuildState::kWaiting) return build;
  return fail(Code::kConflict, "build {} is not waiting for a recipe: its state is {}{}", id.text(),
              name_of(build.state), build.failure ? " (" + build.failure->message + ")" : "");
}

}  // namespace

Builds::Builds(const Executor& executor, Fleet& fleet, Templates& templates, Uploads& uploads,
               Collector& collector, BuildOptions options, std::string_view tool,
               const std::vector<BuiltInTemplate>& built_in)
    : fleet_{fleet},
      collector_{collector},
      options_{std::move(options)},
      cache_{executor, fleet.store, fleet.node, fleet.clock, collector},
      means_{.fleet = fleet,
             .templates = templates,
             .cache = cache_,
             .uploads = uploads,
             .tool = tool,
             .chores = chores_},
      chores_{executor},
      tasks_{executor} {
  if (!options_.run) options_.run = run_build;
  for (const BuiltInTemplate& plan : built_in)
    built_in_[plan.name] = {.plan = plan, .edition = edition_of(plan)};
}

Builds::~Builds() = default;

Build Builds::draft(TenantId tenant, BuildTarget target) const {
  if (target.tags.empty() && !target.name.empty()) target.tags.emplace_back(kLatestTag);
  std::set<std::string> seen;
  std::erase_if(target.tags, [&](const std::string& tag) { return !seen.insert(tag).second; });
  return {.id = BuildId::random(),
          .tenant = std::move(tenant),
          .target = std::move(target),
          .created_at = fleet_.clock.now()};
}

Result<> Builds::check(const BuildTarget& target) const {
  TRY(validate(target));
  if (!means_.templates.is_the_nodes(target.name) && !built_in_.contains(target.name)) return {};
  return invalid_field("name",
                       fmt::format("{} is that of a template that comes with Airlock, and cannot be built "
                                   "over; build from it under another name",
                                   target.name));
}

Task<Result<Build>> Builds::open(TenantId tenant, BuildTarget target) {
  CO_TRY(check(target));
  const Build build = draft(std::move(tenant), std::move(target));
  CO_TRY(co_await fleet_.store.write(Survives::kPowerCut, [&](Database& db) -> Result<> {
    TRY(const int64_t waiting, store::count_waiting_builds(db, build.tenant));
    if (waiting < kMostWaitingBuilds) return record_opening(db, build);
    return fail(Code::kExhausted, "{} builds are waiting for their recipes; start or cancel some first",
                waiting);
  }));
  co_return build;
}

Task<Result<Build>> Builds::start(TenantId tenant, BuildId id, Recipe recipe) {
  const auto run = std::make_shared<Run>(Build{.id = id, .tenant = std::move(tenant)}, std::move(recipe));
  CO_TRY(co_await enqueue(run, Record::kWaiting, co_await starting_.lock()));
  co_return run->build;
}

Task<Result<Build>> Builds::submit(TenantId tenant, BuildTarget target, Recipe recipe) {
  CO_TRY(check(target));
  const auto run = std::make_shared<Run>(draft(std::move(tenant), std::move(target)), std::move(recipe));
  CO_TRY(co_await enqueue(run, Record::kNew, co_await starting_.lock()));
  co_return run->build;
}

Result<> Builds::check_room(const TenantId& tenant) const {
  if (is_closed_) return shutting_down();
  const auto its_own =
      std::ranges::count_if(runs_, [&](const auto& run) { return run->build.tenant == tenant; });
  if (runs_.size() < kMostBuilds && std::cmp_less(its_own, kMostBuildsOfATenant)) return {};
  return fail(Code::kExhausted, "the queue of builds is full; try again when some have ended");
}

Task<Result<>> Builds::enqueue(std::shared_ptr<Run> run, Record record, Mutex::Lock /*of starting_*/) {
  Build& build = run->build;
  CO_TRY(validate(run->recipe));
  CO_TRY(check_room(build.tenant));
  CO_TRY(run->holds.emplace_back(), fleet_.grants.accept(build.tenant, run->recipe.network_policy));
  for (const std::string& key : uploads_of(run->recipe))
    run->holds.push_back(means_.uploads.hold(build.tenant, key));
  CO_TRY(co_await fleet_.store.write(Survives::kPowerCut, [&](Database& db) -> Result<> {
    if (record == Record::kNew) TRY(record_opening(db, build));
    TRY(build, get_waiting_build(db, build.tenant, build.id));
    build.state = BuildState::kBuilding;
    if (!build.target.name.empty()) {
      TRY(run->place, store::take_place(db, build.tenant, build.target.name));
    }
    return store::update_build(db, build);
  }));
  runs_.push_back(run);
  changed_.notify_all();
  tasks_.spawn(conduct(std::move(run)));
  co_return Result<>{};
}

std::shared_ptr<Builds::Run> Builds::find_run(const TenantId& tenant, BuildId id) const {
  const auto found = std::ranges::find_if(
      runs_, [&](const auto& run) { return run->build.id == id && run->build.tenant == tenant; });
  return found == runs_.end() ? nullptr : *found;
}

// A run is looked for after the query, as one may have begun meanwhile. It has the last word on its end.
Task<Result<Build>> Builds::get(TenantId tenant, BuildId id) {
  CO_TRY(Build stored,
         co_await fleet_.store.read([&](Database& db) { return store::get_build(db, tenant, id); }));
  const auto run = find_run(tenant, id);
  co_return run ? run->build : stored;
}

Task<Result<Page<Build>>> Builds::list(TenantId tenant, std::optional<std::string> name, PageRequest page) {
  if (name) CO_TRY(validate_template_name("template", *name));
  co_return co_await fleet_.store.read(
      [&](Database& db) { return store::list_builds(db, tenant, name, page); });
}

Task<Result<Build>> Builds::cancel(TenantId tenant, BuildId id) {
  const Error why{.code = Code::kConflict, .message = "the build was cancelled"};
  const Time now = fleet_.clock.now();
  CO_TRY(const Build stored,
         co_await fleet_.store.write_even_if_full(Survives::kPowerCut, [&](Database& db) -> Result<Build> {
           TRY(Build build, store::get_build(db, tenant, id));
           if (build.state != BuildState::kWaiting) return build;
           build.state = BuildState::kCancelled;
           build.failure = BuildFailure::from(why);
           build.ended_at = now;
           TRY(store::update_build(db, build));
           return build;
         }));
  const auto run = find_run(tenant, id);
  changed_.notify_all();
  if (!run) co_return stored;
  run->stop(why);
  co_await run->until_finished();
  co_return run->build;
}

Task<Result<Builds::Progress>> Builds::read_log(TenantId tenant, BuildId id, size_t offset, size_t most,
                                                Duration patience) {
  most = std::min(most, kMostLinesAtOnce);
  const Time deadline = fleet_.clock.now() + patience;
  std::shared_ptr<Run> run = find_run(tenant, id);
  while (!run) {
    CO_TRY(Progress stored, co_await fleet_.store.read([&](Database& db) -> Result<Progress> {
      TRY(Build build, store::get_build(db, tenant, id));
      TRY(auto lines, store::get_lines(db, tenant, id, offset, most));
      return Progress{std::move(build), std::move(lines)};
    }));
    run = find_run(tenant, id);
    const Duration left = deadline - fleet_.clock.now();
    if (!run && (stored.build.finished() || left <= 0s)) co_return stored;
    if (!run) co_await race(changed_.wait(), fleet_.clock.sleep(left));
  }
  if (const Duration left = deadline - fleet_.clock.now(); left > 0s)
    co_await race(run->until_more_lines_than(offset), fleet_.clock.sleep(left));
  const auto rest = std::span{run->log.lines()}.subspan(std::min(offset, run->log.lines().size()));
  const auto lines = rest.first(std::min(most, rest.size()));
  co_return Progress{run->build, {lines.begin(), lines.end()}};
}

void Builds::notice_removal(const TenantId& tenant, const std::string& name, const Error& why) {
  for (const auto& run : runs_) {
    if (run->build.tenant == tenant && run->build.target.name == name) run->stop(why);
  }
  changed_.notify_all();
}

Task<> Builds::wait_until_idle() {
  while (!is_idle()) co_await changed_.wait();
}

Task<Result<>> Builds::recover() {
  co_return co_await fleet_.store.write_even_if_full(
      Survives::kCrash, [now = fleet_.clock.now()](Database& db) -> Result<> {
        for (const BuildState state : {BuildState::kWaiting, BuildState::kBuilding})
          TRY(store::fail_builds(db, state, Time::max(), "the server restarted before the build ended", now));
        return {};
      });
}

Task<> Builds::sweep() {
  const Time now = fleet_.clock.now();
  const Result<> expired = co_await fleet_.store.write(Survives::kCrash, [&](Database& db) {
    return store::fail_builds(db, BuildState::kWaiting, now - kLongestWaitForRecipe,
                              fmt::format("no recipe came within {} minutes", kLongestWaitForRecipe / 1min),
                              now);
  });
  if (!expired) log::warning("end the builds that got no recipe: {}", expired.error().message);
  changed_.notify_all();
}

Task<> Builds::shut_down() {
  is_closed_ = true;
  co_await starting_.lock();  // One may be on its way into the queue.
  for (const auto& run : runs_)
    run->stop({.code = Code::kUnavailable, .message = "the server stopped before the build ended"});
  co_await tasks_.join();
  co_await cache_.wait_for_captures();
  co_await chores_.join();
}

}  // namespace airlock::control
