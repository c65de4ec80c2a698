// What a stage begins with.
#include "base/crypto.h"
#include "control/build/stage.h"
#include "control/snapshots.h"

namespace airlock::control {
namespace {

// Does to the builder's image what `call` does with its tool.
template <typename Call>
Task<Result<RunDefaults>> with_tool(Trail& trail, Call call) {
  CO_TRY(Tool* const tool, co_await trail.tool());
  co_return co_await with_no_findings(call(*tool));
}

Task<Result<RunDefaults>> unpack(Trail& trail, Uploads& uploads, TenantId tenant, std::string upload) {
  CO_TRY(ByteSource archive, co_await uploads.open(std::move(tenant), std::move(upload)));
  CO_TRY(Tool* const tool, co_await trail.tool());
  co_return co_await tool->add_archive(std::move(archive));
}

Task<Result<>> carry_changes(Trail& from, Tool& to) {
  CO_TRY(Tool* const tool, co_await from.tool());
  CO_TRY(ByteSource changes, co_await tool->export_changes());
  co_return co_await to.import_changes(std::move(changes));
}

}  // namespace

Trail Stage::trail_from(DiskState state) const {
  if (!state.snapshot) state.identity += fmt::format(" {}", site_.room.each().disk_mib);
  return {site_.means, site_.order.tenant, site_.room, std::move(state)};
}

Task<Result<>> Stage::begin_with(std::string reference) {
  CO_TRY(ChosenTemplate chosen,
         co_await site_.means.templates.resolve(site_.order.tenant, std::move(reference)));
  go_on_from(std::move(chosen));
  co_return Result<>{};
}

void Stage::go_on_from(ChosenTemplate chosen) {
  parent_ = std::move(chosen.release);
  trail_.emplace(trail_from(parent_ ? DiskState::of_snapshot(parent_->layer, parent_)
                                    : DiskState{.identity = chosen.digest}));
  if (parent_) defaults_ = parent_->defaults;
}

Task<Result<>> Stage::begin(const recipe::OtherTemplate& other) { return begin_with(other.reference); }

Task<Result<>> Stage::begin(const recipe::EarlierStage& earlier) {
  const Stage& other = *site_.stages.at(earlier.index);
  rest_others();
  trail_.emplace(trail_from(other.trail_->state()));
  parent_ = other.parent_;
  defaults_ = other.defaults_;
  arguments_ = other.arguments_;
  co_return Result<>{};
}

Task<Result<>> Stage::begin(const recipe::Packages& packages) {
  constexpr const char* kInstall =
      "export DEBIAN_FRONTEND=noninteractive && apt-get -q -o Acquire::Languages=none update && "
      "apt-get -qy -o Dpkg::Use-Pty=0 install --no-install-recommends -- \"$@\" && apt-get clean";
  CO_TRY(co_await begin_with("base"));
  recipe::Run install{.argv = {"/bin/sh", "-c", kInstall, "install"}, .user = "root"};
  install.argv.insert(install.argv.end(), packages.names.begin(), packages.names.end());
  co_return co_await take(install);
}

// The disk of a sandbox of `base` is a builder's as it is. Any other holds only what differs from its layer.
Task<Result<>> Stage::begin(const SnapshotId& id) {
  const TenantId& tenant = site_.order.tenant;
  CO_TRY(const Snapshot snapshot, co_await site_.means.fleet.snapshots.get(tenant, id));
  auto chosen = co_await site_.means.templates.find_release(tenant, snapshot.template_digest);
  if (!chosen && chosen.error().code != Code::kNotFound) co_return Failure{chosen.error()};
  Trail sandbox = trail_from(DiskState::of_snapshot(snapshot.content, nullptr));
  if (!chosen || !chosen->release) {
    trail_.emplace(std::move(sandbox));
    co_return Result<>{};
  }
  rest_others();
  go_on_from(*std::move(chosen));
  const auto carry = [&](Tool& tool) { return carry_changes(sandbox, tool); };
  CO_TRY(co_await advance({"changes", snapshot.content.text()}, [&] { return with_tool(*trail_, carry); }));
  co_return Result<>{};
}

// The answer is kept for that login alone, so a wrong one never gets what the right one was told.
Task<Result<ResolvedImage>> Stage::resolve(const ImageSource& image) {
  StepCache& cache = site_.means.cache;
  const TenantId& tenant = site_.order.tenant;
  CO_TRY(const ImageRef reference, ImageRef::parse(image.reference));
  const RegistryLogin login = image.login.value_or(RegistryLogin{});
  const std::string key =
      hmac_sha256(site_.means.fleet.grants.master_key(),
                  "image:" + digest_of(std::array{reference.text(), login.username, login.password}));
  if (!force_ && !site_.order.recipe.pull) {
    CO_TRY(const auto known, co_await cache.find_note(tenant, key));
    if (auto resolved = ResolvedImage::parse(known.value_or(""))) co_return resolved;
  }
  CO_TRY(Tool* const tool, co_await trail_->tool());
  CO_TRY(ResolvedImage resolved, co_await tool->resolve(image));
  CO_TRY(co_await cache.put_note(tenant, key, resolved.text()));
  co_return resolved;
}

// Each layer is a step, so images that begin with the same layers fetch them once.
Task<Result<>> Stage::begin(const ImageSource& image) {
  CO_TRY(co_await begin_with("base"));
  CO_TRY(const ImageRef reference, ImageRef::parse(image.reference));
  if (reference.is_our_base()) co_return Result<>{};
  CO_TRY(ResolvedImage resolved, co_await resolve(image));
  note(BuildLine::Level::kInfo, "The image is " + resolved.digest);
  size_t number = 0;
  for (const ResolvedImage::Layer& layer : resolved.layers) {
    note(BuildLine::Level::kInfo,
         fmt::format("Layer {} of {}: {}, {:.1f} MiB", ++number, resolved.layers.size(), layer.digest,
                     static_cast<double>(layer.size_bytes) / kMiB));
    const auto add = [&](Tool& tool) { return tool.add_layer(image, layer); };
    CO_TRY(co_await advance({"layer", layer.digest}, [&] { return with_tool(*trail_, add); }));
  }
  co_return co_await adopt_image(std::move(resolved.defaults));
}

Task<Result<>> Stage::begin(const recipe::Archive& archive) {
  CO_TRY(co_await begin_with("base"));
  CO_TRY(const StepCache::Pin disk, co_await advance({"archive", archive.upload}, [&] {
           return unpack(*trail_, site_.means.uploads, site_.order.tenant, archive.upload);
         }));
  co_return co_await adopt_image(disk->defaults);
}

Task<Result<>> Stage::begin(const recipe::Scratch&) {
  CO_TRY(co_await begin_with("base"));
  co_return co_await adopt_image({});
}

// The builder that pulled may hold a registry's token, and ends before any of the image's programs run.
Task<Result<>> Stage::adopt_image(RunDefaults defaults) {
  CO_TRY(co_await trail_->advance({"adopt"}, force_,
                                  [&] { return with_tool(*trail_, std::mem_fn(&Tool::adopt_image)); }));
  trail_->rest();
  image_named_no_user_ = defaults.user.empty();
  image_named_no_directory_ = defaults.cwd.empty();
  defaults_ = std::move(defaults);
  if (image_named_no_user_) defaults_.user = "root";
  if (image_named_no_directory_) defaults_.cwd = "/";
  co_return Result<>{};
}

}  // namespace airlock::control
