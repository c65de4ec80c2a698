// A build's way from the queue to its end.
#include <algorithm>

#include "base/log.h"
#include "control/templates/collector.h"
#include "control/templates/run.h"
#include "store/builds.h"
#include "store/store.h"
#include "store/templates.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;

constexpr Duration kSaveInterval = 1s;
constexpr Duration kRetryDelay = 1s;

// A fault in one build must not leave those who wait for it waiting for ever.
Task<Result<BuiltRelease>> catch_faults(Task<Result<BuiltRelease>> build) {
  std::string fault;
  try {
    co_return co_await std::move(build);
  } catch (const std::exception& thrown) {
    fault = thrown.what();
  }
  co_await unwind_if_cancelled();
  co_return fail(Code::kInternal, "the build broke down: {}", fault);
}

}  // namespace

Task<> Builds::conduct(std::shared_ptr<Run> run) {
  std::optional<Result<BuiltRelease>> built;
  co_await race(store_in(built, perform(*run)), race(run->until_stopped(), keep_saving(*run)));
  run->recipe = {};
  run->holds.clear();
  run->log.close();
  run->changed.notify_all();

  const bool was_stopped = run->stopped.has_value();
  if (was_stopped) {
    built = Failure{*run->stopped};
    built->error().details.push_back({.key = "step", .value = run->step});
  }
  Result<Build> ended = *built ? co_await record_success(*run, (*built)->release) : Failure{built->error()};
  if (!ended) {
    run->outcome = Failure{ended.error()};
    ended = co_await record_failure(*run, was_stopped ? BuildState::kCancelled : BuildState::kFailed);
  }
  run->build = *std::move(ended);
  if (run->built_in != nullptr) run->built_in->note(run->build);
  runs_.remove(run);
  run->changed.notify_all();
  changed_.notify_all();

  built.reset();
  run.reset();
  collector_.collect_soon();
}

Task<Result<BuiltRelease>> Builds::perform(Run& run) {
  const Build& build = run.build;
  const auto log = [&](BuildLine::Level level, std::string_view step, std::string text) {
    run.step = step;
    run.log.add(
        {.time = fleet_.clock.now(), .level = level, .step = std::string{step}, .text = std::move(text)});
    run.changed.notify_all();
  };
  // Before its turn, which that build may need.
  CO_TRY(const auto sources, co_await start_built_in_sources(run));
  for (const auto& source : sources) {
    log(BuildLine::Level::kInfo, "", fmt::format("Waiting for {} to be built", source->build.target.name));
    co_await source->until_finished();
    if (source->outcome) continue;
    const Error& error = source->outcome.error();  // Its step is none of this build's.
    co_return fail(error.code, "build {}: {}", source->build.target.name, error.message);
  }

  const Turns::Place place = turns_.join(build.tenant);
  if (!place->has_turn) log(BuildLine::Level::kInfo, "", "Waiting for other builds to end");
  co_await turns_.wait_for(*place);

  if (run.built_in != nullptr && !run.built_in->plan.upload.empty()) {
    const BuiltInTemplate& plan = run.built_in->plan;
    CO_TRY(co_await means_.uploads.put(build.tenant, plan.upload, source_of(plan.context)));
  }
  BuildOrder order{.tenant = build.tenant,
                   .name = build.target.name,
                   .resources = build.target.resources.or_defaults(kDefaultResources),
                   .recipe = std::move(run.recipe),
                   .log = log};
  std::optional<Result<BuiltRelease>> built;
  co_await race(store_in(built, catch_faults(options_.run(means_, std::move(order)))),
                fleet_.clock.sleep(options_.time_limit));
  if (built) co_return *std::move(built);
  Failure late = fail(Code::kTimeout, "the build passed the server's time limit of {:g} s",
                      std::chrono::duration<double>{options_.time_limit}.count());
  late.error().details = {{"step", run.step}};
  co_return late;
}

// So that a crash loses little of the log. What cannot be written now is tried again with the next lines.
Task<> Builds::keep_saving(Run& run) {
  while (true) {
    co_await run.until_more_lines_than(run.saved_lines);
    co_await fleet_.clock.sleep(kSaveInterval);
    const auto unsaved = run.unsaved_lines();
    const std::vector<BuildLine> lines{unsaved.begin(), unsaved.end()};
    const Result<> saved = co_await fleet_.store.write(Survives::kCrash, [&](Database& db) {
      return store::append_lines(db, run.build.tenant, run.build.id, run.saved_lines, lines);
    });
    if (saved) run.saved_lines += lines.size();
  }
}

// One transaction has the end of the log, the release, and whatever is to lead to it.
Task<Result<Build>> Builds::record_success(Run& run, const Release& release) {
  Build build = run.build;
  const TenantId& tenant = build.tenant;
  build.state = BuildState::kReady;
  build.release = release.digest;
  build.ended_at = fleet_.clock.now();
  run.outcome = collector_.pin_release(tenant, release);
  co_return co_await fleet_.store.write(Survives::kPowerCut, [&](Database& db) -> Result<Build> {
    TRY(const Build stored, store::get_build(db, tenant, build.id));
    if (stored.finished()) return fail(Code::kConflict, "the template was deleted");
    TRY(store::append_lines(db, tenant, build.id, run.saved_lines, run.unsaved_lines()));
    TRY(store::update_build(db, build));
    TRY(store::insert_release(db, tenant, release, *build.ended_at));
    if (run.image_key.empty()) {
      TRY(store::publish(db, build, run.place, run.built_in != nullptr ? run.built_in->edition : ""));
    } else {
      TRY(const auto earlier, store::find_image(db, tenant, run.image_key));
      if (!earlier || run.is_pull) TRY(store::put_image(db, run.image_key, build));
    }
    return build;
  });
}

// Tries until it succeeds, or the server stops. The end of the log is given up if that helps.
Task<Build> Builds::record_failure(Run& run, BuildState state) {
  Build build = run.build;
  build.state = state;
  build.failure = BuildFailure::from(run.outcome.error());
  build.ended_at = fleet_.clock.now();
  for (bool first = true;; first = false) {
    const auto stored =
        co_await fleet_.store.write_even_if_full(Survives::kPowerCut, [&](Database& db) -> Result<Build> {
          if (first)
            TRY(store::append_lines(db, build.tenant, build.id, run.saved_lines, run.unsaved_lines()));
          TRY(store::update_build(db, build));
          return store::get_build(db, build.tenant, build.id);
        });
    if (stored) co_return *stored;
    if (first) {
      log::error("record the end of build {}: {}", build.id.text(), stored.error().message);
    } else if (is_closed_ || stored.error().code == Code::kNotFound) {
      co_return build;
    } else {
      co_await fleet_.clock.sleep(kRetryDelay);
    }
  }
}

}  // namespace airlock::control
