#include "api/e2b/template_json.h"

#include <algorithm>

#include "api/e2b/names.h"
#include "api/e2b/wire.h"
#include "model/template_ref.h"
#include "model/time_text.h"

namespace airlock::api::e2b {
namespace {

Json size_json(BuildId build, Resources size) {
  return Json::object({{"buildID", build.uuid.text()},
                       {"cpuCount", size.vcpu},
                       {"memoryMB", size.memory_mib},
                       {"diskSizeMB", size.disk_mib},
                       {"envdVersion", kEnvdVersion}});
}

}  // namespace

std::string_view status_of(const Build& build) {
  const bool has_failed = build.state == BuildState::kFailed || build.state == BuildState::kCancelled;
  return has_failed ? "error" : name_of(build.state);
}

Json tags_json(std::span<const std::string> tags) { return Json::array_of(tags, swap_tag); }

Json line_json(const BuildLine& line) {
  using enum BuildLine::Level;
  Json json = Json::object({{"timestamp", format_time(line.time)},
                            {"level", line.level == kError     ? "error"
                                      : line.level == kWarning ? "warn"
                                                               : "info"},
                            {"message", line.text}});
  if (!line.step.empty()) json.add("step", line.step);
  return json;
}

Json build_json(const Build& build, const BuiltTemplate& owner) {
  Json tags = Json::array();
  for (const Tag& tag : owner.tags) {
    if (tag.build == build.id) tags.push(swap_tag(tag.name));
  }
  Json json = size_json(build.id, build.target.resources.or_defaults(kDefaultResources));
  if (build.ended_at) json.add("finishedAt", format_time(*build.ended_at));
  return json.add("status", status_of(build))
      .add("tags", tags)
      .add("createdAt", format_time(build.created_at))
      .add("updatedAt", format_time(build.ended_at.value_or(build.created_at)));
}

// Sandboxes are not counted.
Json template_json(const BuiltTemplate& built, const std::optional<Build>& latest) {
  const auto usual = std::ranges::find(built.tags, kLatestTag, &Tag::name);
  const auto shown =
      usual != built.tags.end() ? usual : std::ranges::max_element(built.tags, {}, &Tag::created_at);
  Json json = shown == built.tags.end() ? size_json({}, kDefaultResources)
                                        : size_json(shown->build, shown->release.resources);
  if (usual != built.tags.end()) {
    const std::string built_at = format_time(usual->release.built_at);
    json.add("defaultBuild", size_json(usual->build, usual->release.resources)
                                 .add("status", "ready")
                                 .add("createdAt", built_at)
                                 .add("updatedAt", built_at));
  }
  return json.add("templateID", built.name)
      .add("names", Json::array({built.name}))
      .add("aliases", Json::array({built.name}))
      .add("buildStatus", latest               ? status_of(*latest)
                          : built.tags.empty() ? "waiting"
                                               : "ready")
      .add("buildCount", built.build_count)
      .add("public", false)
      .add("isDefault", false)
      .add("spawnCount", 0)
      .add("lastSpawnedAt", {})
      .add("createdBy", {})
      .add("createdAt", format_time(built.created_at))
      .add("updatedAt", format_time(built.updated_at));
}

}  // namespace airlock::api::e2b
