#include "cli/client/sandbox_flags.h"

#include "base/text.h"
#include "cli/client/builds.h"
#include "cli/client/env_file.h"
#include "cli/client/policy_flags.h"
#include "cli/client/sandboxes.h"
#include "cli/text_formats.h"

namespace airlock::cli {
namespace {

Result<> add_time(json::object& object, std::string_view key, std::string_view flag,
                  const std::string& text) {
  const auto time = parse_timeout(text);
  if (!time) return while_doing(flag, time.error());
  object[key] = *time;
  return {};
}

Result<> add_lifecycle(json::object& body, const SettingsOptions& options) {
  constexpr const char* kNone = "none";
  if (options.idle_action && !options.idle_timeout)
    return fail(Code::kInvalid, "--idle-action needs --idle-timeout");
  if (options.idle_timeout == kNone) {
    body["auto_lifecycle"].emplace_object();
  } else if (options.idle_timeout) {
    TRY(add_time(body, "idle_timeout", "--idle-timeout", *options.idle_timeout));
    if (options.idle_action) body["idle_action"] = *options.idle_action;
  }
  if (options.max_lifetime == kNone) {
    body["max_lifetime"] = kNone;
  } else if (options.max_lifetime) {
    TRY(add_time(body, "max_lifetime", "--max-lifetime", *options.max_lifetime));
  }
  if (!options.checkpoint_every) {
    if (options.checkpoint_keep) return fail(Code::kInvalid, "--checkpoint-keep needs --checkpoint-every");
    return {};
  }
  json::object& checkpoints = body["checkpoints"].emplace_object();
  if (options.checkpoint_every == kNone) return {};
  if (options.checkpoint_keep) {
    const auto keep = parse_number<int64_t>(*options.checkpoint_keep);
    if (!keep)
      return fail(Code::kInvalid, "--checkpoint-keep: \"{}\" is not a whole number",
                  *options.checkpoint_keep);
    checkpoints["keep"] = *keep;
  }
  return add_time(checkpoints, "every", "--checkpoint-every", *options.checkpoint_every);
}

Result<> add_size(json::object& resources, std::string_view key, std::string_view flag,
                  const std::optional<std::string>& text) {
  if (!text) return {};
  const auto mebibytes = parse_mebibytes(*text);
  if (!mebibytes) return while_doing(flag, mebibytes.error());
  resources[key] = *mebibytes;
  return {};
}

}  // namespace

Result<json::object> describe_settings(const SettingsOptions& options) {
  json::object body;
  if (options.name) body["name"] = *options.name;
  TRY(add_lifecycle(body, options));
  if (!options.policy.empty()) {
    TRY(body["network_policy"], describe_policy(options.policy));
  }

  json::object& metadata = body["metadata"].emplace_object();
  for (const std::string& text : options.labels) {
    TRY(const Label label, parse_label(text));
    metadata[label.key] = label.value;
  }
  TRY(const Variables variables, collect_variables(options.env));
  json::object& env = body["env"].emplace_object();
  for (const auto& [name, value] : variables) env[name] = value;
  return body;
}

Result<json::object> describe_resources(const ResourceOptions& options) {
  json::object resources;
  if (options.cpus) {
    const double cpus = parse_number<double>(*options.cpus).value_or(0);
    const bool in_range = cpus >= 1 && cpus <= UINT32_MAX;  // Not so for NaN.
    if (!in_range || cpus != static_cast<uint32_t>(cpus)) {
      return fail(Code::kInvalid, "--cpus: \"{}\" is not a whole number of CPUs", *options.cpus);
    }
    resources["vcpu"] = static_cast<uint32_t>(cpus);
  }
  TRY(add_size(resources, "memory_mib", "--memory", options.memory));
  TRY(add_size(resources, "disk_mib", "--disk", options.disk));
  return resources;
}

Result<json::value> describe_sandbox(const SandboxOptions& options) {
  if (options.snapshot && options.template_name)
    return fail(Code::kInvalid, "--snapshot cannot go with --template");
  if (options.image && (options.snapshot || options.template_name))
    return fail(Code::kInvalid, "--image cannot go with --template or --snapshot");
  if (options.disk_only && !options.snapshot) return fail(Code::kInvalid, "--disk-only needs --snapshot");
  if (!options.image && (options.pull || options.login.user || options.login.password_on_input))
    return fail(Code::kInvalid, "--pull and a registry's login need --image");
  if (options.login.password_on_input && options.settings.policy.file == "-")
    return fail(Code::kInvalid, "--policy - and --registry-password-stdin cannot share standard input");
  TRY(json::object body, describe_settings(options.settings));
  if (options.snapshot) {
    body["snapshot"] = *options.snapshot;
    body["disk_only"] = options.disk_only;
  } else if (options.image) {
    body["image"] = *options.image;
    TRY(const auto login, read_login(options.login));
    if (login) body["registry_login"] = {{"username", login->username}, {"password", login->password}};
  } else {
    body["template"] = options.template_name.value_or("base");
  }
  TRY(body["resources"], describe_resources(options.resources));
  return body;
}

Task<Result<json::value>> resolve_origin(ApiClient& api, json::value body, bool pull) {
  if (const json::value& image = field(body, "image"); !image.is_null()) {
    json::object request{{"image", image}, {"registry_login", field(body, "registry_login")}, {"pull", pull}};
    const std::string notice =
        pull ? fmt::format("pulling the image {}", text_of(image))
             : fmt::format("the image {} is being built, for its first use", text_of(image));
    CO_TRY(co_await ensure_built(api, std::move(request), notice));
  }
  if (field(body, "snapshot").is_null()) co_return body;
  CO_TRY(const std::string id, co_await find_snapshot(api, text_of(field(body, "snapshot"))));
  body.as_object()["snapshot"] = id;
  co_return body;
}

}  // namespace airlock::cli
