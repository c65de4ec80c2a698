// The builds that a first use starts: those of images, and of built-in templates.
#include <algorithm>
#include <array>

#include "base/crypto.h"
#include "base/log.h"
#include "control/build/trail.h"
#include "control/templates/collector.h"
#include "control/templates/run.h"
#include "store/builds.h"
#include "store/store.h"
#include "store/templates.h"

namespace airlock::control {
namespace {

using store::Database;

// The database alone gives no way to test a guess at a password.
Result<std::string> key_of(std::string_view master_key, const TenantId& tenant, const ImageSource& image) {
  TRY(const ImageRef reference, ImageRef::parse(image.reference));
  const RegistryLogin login = image.login.value_or(RegistryLogin{});
  return hmac_sha256(
      master_key, "image of first use:" +
                      digest_of(std::array{tenant.name, reference.text(), login.username, login.password}));
}

// What a registry refuses is the fault of the request's image, and says nothing of its key or its path.
Failure as_failure_of_create(const Build& build, Code code) {
  const bool is_the_images = code == Code::kInvalid || code == Code::kTooLarge ||
                             code == Code::kUnsupported || code == Code::kUnauthenticated ||
                             code == Code::kForbidden || code == Code::kNotFound;
  Failure failure = is_the_images ? invalid_field("image", "cannot be built: " + build.failure->message)
                                  : fail(code, "build the image: {}", build.failure->message);
  failure.error().details.push_back({"build", build.id.text()});
  return failure;
}

}  // namespace

void Builds::BuiltIn::note(const Build& ended) {
  failures.erase(ended.tenant);
  if (ended.state != BuildState::kFailed) return;
  log::warning("build {}: {}", plan.name, ended.failure->message);
  failures[ended.tenant] = ended.failure->message;
}

// One that is being given up is of no use to a newcomer.
std::shared_ptr<Builds::Run> Builds::find_shared(const TenantId& tenant,
                                                 const std::function<bool(const Run&)>& is_wanted) const {
  const auto found = std::ranges::find_if(runs_, [&](const auto& run) {
    return run->build.tenant == tenant && !run->stopped && is_wanted(*run);
  });
  return found == runs_.end() ? nullptr : *found;
}

// A Run that stands for the build which gave what `look_up` finds, and holds that; or null.
Task<Result<std::shared_ptr<Builds::Run>>> Builds::recall(const TenantId& tenant, Lookup look_up) {
  const Mutex::Lock lock = co_await collector_.hold_off();
  const auto run = std::make_shared<Run>();
  CO_TRY(auto found,
         co_await fleet_.store.read([&](Database& db) -> Result<std::optional<store::FoundRelease>> {
           TRY(auto release, look_up(db));
           if (release) {
             TRY(run->build, store::get_build(db, tenant, release->build));
           }
           return release;
         }));
  if (!found) co_return nullptr;
  run->outcome = collector_.pin_release(tenant, std::move(found->release));
  co_return run;
}

Task<Result<std::shared_ptr<Builds::Run>>> Builds::share_image(TenantId tenant, ImageSource image,
                                                               bool pull) {
  CO_TRY(const std::string key, key_of(fleet_.grants.master_key(), tenant, image));
  const Lookup look_up = [&](Database& db) { return store::find_image(db, tenant, key); };
  if (!pull) {  // With no wait for the builds that are starting.
    if (auto known = co_await recall(tenant, look_up); !known || *known) co_return known;
  }
  Mutex::Lock lock = co_await starting_.lock();
  if (auto run =
          find_shared(tenant, [&](const Run& it) { return it.image_key == key && (it.is_pull || !pull); }))
    co_return run;
  if (!pull) {
    if (auto known = co_await recall(tenant, look_up); !known || *known) co_return known;
  }
  Recipe recipe{.stages = {{.source = std::move(image)}}, .pull = pull};
  const auto run = std::make_shared<Run>(draft(tenant, {}), std::move(recipe), key);
  run->is_pull = pull;
  CO_TRY(co_await enqueue(run, Record::kNew, std::move(lock)));
  co_return run;
}

Task<Result<Build>> Builds::submit_image(TenantId tenant, ImageSource image, bool pull) {
  CO_TRY(const ImageRef reference, ImageRef::parse(image.reference));
  if (!reference.is_our_base()) {
    CO_TRY(const auto run, co_await share_image(std::move(tenant), std::move(image), pull));
    co_return run->build;
  }
  CO_TRY(const ChosenTemplate base, co_await means_.templates.resolve(tenant, "base"));
  Build build = draft(std::move(tenant), {});
  build.state = BuildState::kReady;
  build.release = base.digest;
  build.ended_at = build.created_at;
  CO_TRY(co_await fleet_.store.write(store::Survives::kCrash,
                                     [&](Database& db) { return store::insert_build(db, build); }));
  co_return build;
}

Task<Result<ChosenTemplate>> Builds::obtain_image(TenantId tenant, ImageSource image) {
  CO_TRY(const ImageRef reference, ImageRef::parse(image.reference));
  if (reference.is_our_base()) co_return co_await means_.templates.resolve(tenant, "base");
  CO_TRY(const auto run, co_await share_image(std::move(tenant), std::move(image), /*pull=*/false));
  co_await run->until_finished();
  if (!run->outcome) co_return as_failure_of_create(run->build, run->outcome.error().code);
  co_return ChosenTemplate::of("", *run->outcome);
}

Task<Result<std::shared_ptr<Builds::Run>>> Builds::share_built_in(TenantId tenant, BuiltIn& built_in) {
  const BuiltInTemplate& plan = built_in.plan;
  Mutex::Lock lock = co_await starting_.lock();
  if (auto run = find_shared(tenant, [&](const Run& it) { return it.built_in == &built_in; })) co_return run;
  const auto known = co_await recall(tenant, [&](Database& db) {
    auto found = store::follow(db, tenant, {.name = plan.name, .tag = std::string{kLatestTag}});
    if (found && *found && (*found)->edition != built_in.edition) found->reset();
    return found;
  });
  if (known ? *known != nullptr : known.error().code != Code::kNotFound) co_return known;
  const auto run =
      std::make_shared<Run>(draft(tenant, {.name = plan.name, .resources = plan.resources}), plan.recipe);
  run->built_in = &built_in;
  CO_TRY(co_await enqueue(run, Record::kNew, std::move(lock)));
  co_return run;
}

Task<Result<Build>> Builds::submit_built_in(TenantId tenant, std::string name) {
  if (const auto found = built_in_.find(name); found != built_in_.end()) {
    CO_TRY(const auto run, co_await share_built_in(std::move(tenant), found->second));
    co_return run->build;
  }
  std::string names;
  for (const std::string& other : built_in_names()) names += (names.empty() ? "" : ", ") + other;
  co_return invalid_field(
      "name", "is not that of a built-in template; there are: " + (names.empty() ? "none" : names));
}

std::vector<std::string> Builds::built_in_names() const {
  std::vector<std::string> names;
  names.reserve(built_in_.size());
  for (const auto& [name, built_in] : built_in_) names.push_back(name);
  return names;
}

Task<Result<>> Builds::demand_built_in(TenantId tenant, std::string name) {
  BuiltIn& built_in = built_in_.at(name);
  const auto earlier = built_in.failures.find(tenant);
  const std::string why_again =
      earlier == built_in.failures.end() ? "" : fmt::format(". Its last build failed: {}", earlier->second);
  CO_TRY(const auto run, co_await share_built_in(tenant, built_in));
  if (run->build.state == BuildState::kReady) co_return Result<>{};
  Failure failure =
      fail(Code::kUnavailable,
           "the template {0} is being built for its first use, which takes a few minutes; try again "
           "then. `airlock setup --template {0}` builds it ahead of time{1}",
           name, why_again);
  failure.error().details = {{"reason", "template_building"}, {"build", run->build.id.text()}};
  co_return failure;
}

void Builds::notice_edition(const TenantId& tenant, const std::string& name, const std::string& edition) {
  const auto found = built_in_.find(name);
  if (found == built_in_.end() || found->second.edition == edition || is_closed_) return;
  Time& not_before = found->second.renewals[tenant];
  if (fleet_.clock.now() < not_before) return;
  not_before = fleet_.clock.now() + kRenewalInterval;
  tasks_.spawn(renew(tenant, name));
}

Task<> Builds::renew(TenantId tenant, std::string name) {
  const Result<Build> build = co_await submit_built_in(std::move(tenant), name);
  if (!build) log::warning("build {} again: {}", name, build.error().message);
}

// The builds, if any are needed, of the built-in templates that its recipe begins with.
Task<Result<std::vector<std::shared_ptr<Builds::Run>>>> Builds::start_built_in_sources(const Run& run) {
  std::vector<std::shared_ptr<Run>> sources;
  for (const recipe::Stage& stage : run.recipe.stages) {
    const auto* const other = std::get_if<recipe::OtherTemplate>(&stage.source);
    if (other == nullptr) continue;
    CO_TRY(const TemplateRef reference, TemplateRef::parse(other->reference));
    const auto built_in = built_in_.find(reference.name);
    if (built_in == built_in_.end() || reference.tag != kLatestTag) continue;
    if (co_await means_.templates.resolve(run.build.tenant, other->reference)) continue;
    CO_TRY(auto source, co_await share_built_in(run.build.tenant, built_in->second));
    if (source->build.state != BuildState::kReady) sources.push_back(std::move(source));
  }
  co_return sources;
}

}  // namespace airlock::control
