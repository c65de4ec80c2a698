// Queues builds, and keeps their records and logs. A build goes on even if its caller leaves; one that fails,
// is cancelled or is cut short by the server's end leaves every tag where it was.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "control/build/engine.h"
#include "control/templates/built_in.h"
#include "control/templates/turns.h"
#include "store/releases.h"

namespace airlock::control {

// That are running or in the queue.
inline constexpr size_t kMostBuilds = 256;
inline constexpr size_t kMostBuildsOfATenant = 64;

// For their recipes, of each tenant.
inline constexpr int64_t kMostWaitingBuilds = 256;
inline constexpr Duration kLongestWaitForRecipe = 1h;

// Between two tries at bringing a built-in template up to date.
inline constexpr Duration kRenewalInterval = 10min;

struct BuildOptions {
  size_t at_once = 2;
  Duration time_limit = 1h;                                                      // From when its turn comes.
  uint64_t cache_bytes = 20 * kGiB;                                              // See eviction.h.
  std::function<Task<Result<BuiltRelease>>(const BuildMeans&, BuildOrder)> run;  // Empty is run_build.
};

class Builds {
 public:
  Builds(const Executor& executor, Fleet& fleet, Templates& templates, Uploads& uploads, Collector& collector,
         BuildOptions options, std::string_view tool, const std::vector<BuiltInTemplate>& built_in);
  ~Builds();

  // Gives a build that waits for its recipe. The template exists from here on, perhaps with no tag.
  Task<Result<Build>> open(TenantId tenant, BuildTarget target);

  // Returns once the build is queued. kConflict unless it was waiting.
  Task<Result<Build>> start(TenantId tenant, BuildId id, Recipe recipe);

  // Both in one, which leaves nothing behind if the recipe is refused.
  Task<Result<Build>> submit(TenantId tenant, BuildTarget target, Recipe recipe);

  // The build of an image for its first use, which those who ask at once share. It may have ended long ago.
  // With `pull`, the registry is asked again what the tag means.
  Task<Result<Build>> submit_image(TenantId tenant, ImageSource image, bool pull);

  // The build of a built-in template, likewise. kInvalid, with the names that exist, for any other name.
  Task<Result<Build>> submit_built_in(TenantId tenant, std::string name);

  Task<Result<Build>> get(TenantId tenant, BuildId id);

  // The latest first, of one template or of all.
  Task<Result<Page<Build>>> list(TenantId tenant, std::optional<std::string> name, PageRequest page);

  // Returns once it has ended. One that had ended already is left as it is.
  Task<Result<Build>> cancel(TenantId tenant, BuildId id);

  struct Progress {
    Build build;  // If it is finished, no line will be added.
    std::vector<BuildLine> lines;
  };

  // At most `most` lines, and 1000, from number `offset`. Waits up to `patience` for one, or for the end.
  Task<Result<Progress>> read_log(TenantId tenant, BuildId id, size_t offset, size_t most, Duration patience);

  std::vector<std::string> built_in_names() const;
  bool is_built_in(const std::string& name) const { return built_in_.contains(name); }

  // For the other parts of the control plane.

  // As submit_image, but waits for the release. If the build fails, the error has the detail `build`.
  Task<Result<ChosenTemplate>> obtain_image(TenantId tenant, ImageSource image);

  // Starts its build, and fails as Templates::resolve says; unless it has just been built.
  Task<Result<>> demand_built_in(TenantId tenant, std::string name);

  // This edition of a template is being used. A built-in one that is out of date is built in the background.
  void notice_edition(const TenantId& tenant, const std::string& name, const std::string& edition);

  // The store has just ended the template's builds.
  void notice_removal(const TenantId& tenant, const std::string& name, const Error& why);

  bool is_idle() const { return runs_.empty(); }
  Task<> wait_until_idle();

  // Fails what the last server left unfinished; fails what has waited too long; and cancels all.
  Task<Result<>> recover();
  Task<> sweep();
  Task<> shut_down();

 private:
  struct Run;
  struct BuiltIn {
    void note(const Build& ended);

    BuiltInTemplate plan;
    std::string edition;
    std::map<TenantId, std::string> failures;  // Of the last build.
    std::map<TenantId, Time> renewals;         // When the next may be tried.
  };
  enum class Record { kNew, kWaiting };
  using Lookup = std::function<Result<std::optional<store::FoundRelease>>(store::Database&)>;

  Build draft(TenantId tenant, BuildTarget target) const;
  Result<> check(const BuildTarget& target) const;
  Result<> check_room(const TenantId& tenant) const;
  Task<Result<>> enqueue(std::shared_ptr<Run> run, Record record, Mutex::Lock starting);
  std::shared_ptr<Run> find_run(const TenantId& tenant, BuildId id) const;

  // builds_run.cc
  Task<> conduct(std::shared_ptr<Run> run);
  Task<Result<BuiltRelease>> perform(Run& run);
  Task<> keep_saving(Run& run);
  Task<Result<Build>> record_success(Run& run, const Release& release);
  Task<Build> record_failure(Run& run, BuildState state);

  // builds_shared.cc
  std::shared_ptr<Run> find_shared(const TenantId& tenant,
                                   const std::function<bool(const Run&)>& is_wanted) const;
  Task<Result<std::shared_ptr<Run>>> recall(const TenantId& tenant, Lookup look_up);
  Task<Result<std::shared_ptr<Run>>> share_image(TenantId tenant, ImageSource image, bool pull);
  Task<Result<std::shared_ptr<Run>>> share_built_in(TenantId tenant, BuiltIn& built_in);
  Task<Result<std::vector<std::shared_ptr<Run>>>> start_built_in_sources(const Run& run);
  Task<> renew(TenantId tenant, std::string name);

  Fleet& fleet_;
  Collector& collector_;
  BuildOptions options_;
  StepCache cache_;
  BuildMeans means_;
  std::map<std::string, BuiltIn> built_in_;
  Mutex starting_;  // Held from the look for room, or for a build to share, until the new one is in `runs_`.
  std::list<std::shared_ptr<Run>> runs_;
  Turns turns_{options_.at_once};
  bool is_closed_ = false;
  Notifier changed_;
  TaskGroup chores_;
  TaskGroup tasks_;
};

}  // namespace airlock::control
