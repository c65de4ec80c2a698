#include "model/sandbox.h"

#include "base/text.h"
#include "model/checks.h"
#include "model/template_ref.h"

namespace airlock {
namespace {

constexpr size_t kMostNameBytes = 256;
constexpr size_t kMostReasonBytes = 2 * kKiB;
constexpr size_t kMostConsoleBytes = 8 * kKiB;

constexpr std::array<std::string_view, 13> kStateNames{
    "creating", "running",    "paused",    "suspended", "stopped",  "failed",  "pausing",
    "resuming", "suspending", "restoring", "stopping",  "starting", "deleting"};

Result<> validate(const RequestedResources& asked) {
  const Resources& least = kLeastResources;
  const Resources& most = kMostResources;
  TRY(check_range("resources.vcpu", asked.vcpu.value_or(least.vcpu), least.vcpu, most.vcpu));
  TRY(check_range("resources.memory_mib", asked.memory_mib.value_or(least.memory_mib), least.memory_mib,
                  most.memory_mib));
  return check_range("resources.disk_mib", asked.disk_mib.value_or(least.disk_mib), least.disk_mib,
                     most.disk_mib);
}

Result<> validate(const std::optional<egress::Document>& policy) {
  return policy ? egress::check_document(*policy) : Result<>{};
}

// Text that any database and any JSON writer can hold.
std::string storable(std::string_view bytes) {
  std::string text = to_valid_utf8(bytes);
  std::erase(text, '\0');
  return text;
}

}  // namespace

Resources RequestedResources::or_defaults(Resources defaults) const {
  return {.vcpu = static_cast<uint32_t>(vcpu.value_or(defaults.vcpu)),
          .memory_mib = static_cast<uint32_t>(memory_mib.value_or(defaults.memory_mib)),
          .disk_mib = static_cast<uint32_t>(disk_mib.value_or(defaults.disk_mib))};
}

Result<> validate(const SandboxSpec& spec) {
  if (spec.snapshot && !spec.template_ref.empty())
    return invalid_field("snapshot", "cannot go with template");
  if (!spec.snapshot && spec.disk_only) return invalid_field("disk_only", "needs snapshot");
  if (spec.image && (spec.snapshot || !spec.template_ref.empty()))
    return invalid_field("image", spec.snapshot ? "cannot go with snapshot" : "cannot go with template");
  if (spec.image) TRY(ImageRef::parse(spec.image->reference));
  if (!spec.snapshot && !spec.image) TRY(TemplateRef::parse(spec.template_ref));
  TRY(check_text("name", spec.name.value_or(""), kMostNameBytes));
  TRY(validate(spec.env));
  TRY(validate(spec.metadata));
  TRY(validate(spec.lifecycle));
  TRY(validate(spec.network_policy));
  return validate(spec.resources);
}

Result<> validate(const ForkSpec& spec) {
  TRY(check_range("count", spec.count, 1, kMostForks));
  TRY(check_text("name", spec.name.value_or(""), kMostNameBytes));
  TRY(validate(spec.env));
  TRY(validate(spec.metadata));
  TRY(validate(spec.network_policy));
  return validate(spec.lifecycle);
}

Result<> validate(const SandboxChange& change) {
  if (change.metadata) TRY(validate(*change.metadata));
  if (change.network_policy) TRY(validate(change.network_policy->policy));
  return validate(change.lifecycle);
}

Result<> validate(const SandboxFilter& filter) {
  TRY(check_text("name", filter.name.value_or(""), kMostNameBytes));
  return validate(Metadata{filter.metadata.begin(), filter.metadata.end()});
}

std::optional<Time> Sandbox::end() const {
  const auto& expiry = lifecycle.expiry;
  if (!expiry) return std::nullopt;
  if (woken_at > expiry->since) return woken_at + expiry->after_wake;
  return std::max(expiry->since, created_at) + expiry->after;
}

std::optional<Time> Sandbox::kept_until() const {
  if (lifecycle.retention == 0s || is_meant_to_run() || state == SandboxState::kCreating) return std::nullopt;
  return updated_at + lifecycle.retention;
}

std::string_view name_of(SandboxState state) { return kStateNames.at(static_cast<size_t>(state)); }

std::optional<SandboxState> parse_sandbox_state(std::string_view name) {
  return parse_enum<SandboxState>(kStateNames, name);
}

SandboxFailure SandboxFailure::from(const Error& error) {
  std::string_view console;
  for (const Error::Detail& detail : error.details) {
    if (detail.key == "console") console = detail.value;
  }
  console.remove_prefix(console.size() - std::min(console.size(), kMostConsoleBytes));
  return {.reason = storable(error.message.substr(0, kMostReasonBytes)), .console = storable(console)};
}

Failure no_such_sandbox(SandboxId id) { return fail(Code::kNotFound, "there is no sandbox {}", id.text()); }

Failure not_running(SandboxId id, SandboxState state) {
  Failure failure =
      fail(Code::kConflict, "sandbox {} is not running: its state is {}", id.text(), name_of(state));
  auto& details = failure.error().details;
  details = {{"reason", "sandbox_not_running"}, {"state", std::string{name_of(state)}}};
  if (state == SandboxState::kDeleting || state == SandboxState::kFailed) return failure;
  const bool stopped = state == SandboxState::kStopping || state == SandboxState::kStopped;
  details.push_back({"wake", fmt::format("POST /v1/sandboxes/{}:{}", id.text(), stopped ? "start" : "wake")});
  return failure;
}

}  // namespace airlock
