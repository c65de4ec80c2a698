#include "control/build/engine.h"

#include <set>

#include "control/build/lines.h"
#include "control/build/stage.h"
#include "model/egress/shorthand.h"

namespace airlock::control {
namespace {

egress::Document package_downloads() {
  egress::Document policy;
  for (const char* const rule : {"debian", "pypi", "npm", "GET,HEAD archive.ubuntu.com",
                                 "GET,HEAD security.ubuntu.com", "GET,HEAD dl-cdn.alpinelinux.org"}) {
    egress::add_allow(policy, rule).value();
  }
  return policy;
}

// A stage refers only to earlier ones.
std::set<size_t> needed_stages(const Recipe& recipe) {
  std::set<size_t> needed{recipe.stages.size() - 1};
  const auto need = [&](const auto& origin) {
    if (const auto* const earlier = std::get_if<recipe::EarlierStage>(&origin)) needed.insert(earlier->index);
  };
  for (size_t index = recipe.stages.size(); index-- > 0;) {
    if (!needed.contains(index)) continue;
    need(recipe.stages[index].source);
    for (const recipe::Step& step : recipe.stages[index].steps) {
      if (const auto* const copy = std::get_if<recipe::Copy>(&step.action)) need(copy->from);
    }
  }
  return needed;
}

// A template's own disk may be tiny, while its builder's must hold all that the steps add. Files go from one
// builder straight to another.
Room room_for(Fleet& fleet, const BuildOrder& order, const std::set<size_t>& stages) {
  Resources each = order.resources;
  each.disk_mib = std::max(each.disk_mib, kDefaultResources.disk_mib);
  const bool needs_two =
      stages.size() > 1 || std::holds_alternative<SnapshotId>(order.recipe.stages.back().source);
  return {fleet, order.tenant, each, needs_two ? 2U : 1U};
}

// The startup runs again whenever a node has to boot the release, which may be years on. So it gets no
// credentials.
void choose_startup(const Recipe& recipe, const Release* parent, Release& release) {
  const bool inherits = recipe.startup == Startup{} && parent != nullptr;
  release.startup = inherits ? parent->startup : recipe.startup;
  if (release.startup == Startup{}) return;
  release.network_policy =
      recipe.network_policy.value_or(inherits ? parent->network_policy : package_downloads());
  release.network_policy.credential_rules.clear();
  release.network_policy.header_rules.clear();
}

std::string digest_of_release(const Release& release) {
  const auto& [vcpu, memory_mib, disk_mib] = release.resources;
  const auto& [start, ready, rehearse] = release.startup;
  return "sha256:" +
         digest_of(std::array{release.layer.text(), fmt::format("{} {} {}", vcpu, memory_mib, disk_mib),
                              to_text(release.defaults), digest_of(start), digest_of(ready),
                              digest_of(rehearse), egress::to_json(release.network_policy)});
}

Task<Result<>> prepare(Fleet& fleet, const BuildOrder& order, const Release& release) {
  const std::string title =
      release.startup.start.empty() ? "Booting the template" : "Starting the template's programs";
  order.log(BuildLine::Level::kInfo, kLastStep, title);
  CO_TRY(ReleaseImage image, image_of(fleet.grants, order.tenant, order.name, release));
  Lines lines{std::bind_front(std::cref(order.log), BuildLine::Level::kOutput, kLastStep)};
  const Result<> prepared =
      co_await fleet.node.prepare(order.tenant, release.digest, release.resources, std::move(image),
                                  std::bind_front(&Lines::add, &lines));
  lines.flush();
  co_return prepared ? prepared : failure_in_step(kLastStep, title, prepared.error());
}

}  // namespace

Task<Result<BuiltRelease>> run_build(const BuildMeans& means, BuildOrder order) {
  const Recipe& recipe = order.recipe;
  const std::set<size_t> needed = needed_stages(recipe);
  Site site{.means = means, .order = order, .room = room_for(means.fleet, order, needed)};
  CO_TRY(site.policy,
         means.fleet.grants.accept(order.tenant, recipe.network_policy.value_or(package_downloads())));
  for (const size_t index : needed) {
    site.stages[index] = std::make_unique<Stage>(site);
    CO_TRY(co_await site.stages[index]->build(recipe.stages[index]));
  }

  Stage& last = *site.stages.rbegin()->second;
  CO_TRY(const StepCache::Pin layer, co_await last.seal());
  Release release{.layer = layer->id,
                  .resources = order.resources,
                  .defaults = last.defaults(),
                  .size_bytes = layer->size_bytes,
                  .built_at = means.fleet.clock.now()};
  choose_startup(recipe, last.parent().get(), release);
  release.digest = digest_of_release(release);
  CO_TRY(co_await prepare(means.fleet, order, release));
  co_return BuiltRelease{.release = std::move(release), .hold = layer};
}

Result<ReleaseImage> image_of(Grants& grants, const TenantId& tenant, std::string name,
                              const Release& release) {
  TRY(egress::Grant grant, grants.build(tenant, grants.hold(tenant, release.network_policy)));
  return ReleaseImage{
      .name = std::move(name), .layer = release.layer, .startup = release.startup, .grant = std::move(grant)};
}

}  // namespace airlock::control
