#include "api/native/requests.h"

#include <charconv>

#include "api/native/errors.h"
#include "api/native/policies.h"
#include "base/crypto.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

Environment read_environment(JsonView object) {
  Environment env;
  for (const auto& [key, value] : object.members()) env.emplace(key, value.text());
  return env;
}

MetadataValue read_metadata_value(JsonView value) {
  if (const auto flag = value.boolean()) return *flag;
  if (const auto number = value.integer()) return *number;
  return value.text();
}

Metadata read_metadata(JsonView object) {
  Metadata metadata;
  for (const auto& [key, value] : object.members()) metadata.emplace(key, read_metadata_value(value));
  return metadata;
}

Result<NetworkPolicyChange> read_network_policy_change(JsonView change) {
  const bool sets = change["mode"].string() == "set";
  if (sets != static_cast<bool>(change["policy"])) {
    return invalid_field("network_policy.policy",
                         sets ? "is required with the mode set" : "goes only with the mode set");
  }
  TRY(auto policy, read_network_policy(change["policy"]));
  return NetworkPolicyChange{std::move(policy)};
}

Result<CommandSpec> read_process(JsonView body) {
  CommandSpec spec{.cwd = body["cwd"].copy_of_string(),
                   .env = read_environment(body["env"]),
                   .user = body["user"].copy_of_string()};
  for (const JsonView argument : body["command"].items()) spec.argv.push_back(argument.text());
  if (const auto timeout = body["timeout"].string()) {
    TRY(spec.timeout, parse_duration("timeout", *timeout));
  }
  return spec;
}

}  // namespace

Result<std::optional<egress::Document>> read_network_policy(JsonView policy) {
  if (!policy) return std::nullopt;
  TRY(egress::Document document, egress::parse_document(policy.json()));
  return document;
}

RequestedResources read_resources(JsonView resources) {
  return {.vcpu = resources["vcpu"].integer(),
          .memory_mib = resources["memory_mib"].integer(),
          .disk_mib = resources["disk_mib"].integer()};
}

ImageSource read_image(JsonView object) {
  ImageSource image{.reference = object["image"].text()};
  if (const JsonView login = object["registry_login"])
    image.login = {.username = login["username"].text(), .password = login["password"].text()};
  return image;
}

Result<std::optional<uint32_t>> read_mode(const std::optional<std::string>& text, std::string_view field) {
  if (!text) return std::nullopt;
  uint32_t mode = 0;
  const char* const last = text->data() + text->size();
  const auto [end, error] = std::from_chars(text->data(), last, mode, 8);
  if (error != std::errc{} || end != last || text->size() > 5 || mode > 07777) {
    return invalid_field(field, "must be octal, from 0 to 7777");
  }
  return mode;
}

Result<SandboxSpec> read_sandbox_spec(JsonView body) {
  if (!body["template"] && !body["image"] && !body["snapshot"]) {
    return with_detail(invalid_field("template", "is required"), "reason", kWrongShape);
  }
  if (body["registry_login"] && !body["image"])
    return invalid_field("registry_login", "goes only with image");
  SandboxSpec spec{.template_ref = body["template"].text(),
                   .disk_only = body["disk_only"].boolean().value_or(false),
                   .name = body["name"].copy_of_string(),
                   .env = read_environment(body["env"]),
                   .metadata = read_metadata(body["metadata"]),
                   .resources = read_resources(body["resources"])};
  if (body["image"]) spec.image = read_image(body);
  if (const auto text = body["snapshot"].string()) {
    const auto id = SnapshotId::parse(*text);
    if (!id) return invalid_field("snapshot", id.error().message);
    spec.snapshot = *id;
  }
  TRY(spec.lifecycle, read_lifecycle(body));
  TRY(spec.network_policy, read_network_policy(body["network_policy"]));
  return spec;
}

Result<ForkSpec> read_fork_spec(JsonView body) {
  ForkSpec spec{.count = body["count"].integer().value_or(1),
                .name = body["name"].copy_of_string(),
                .env = read_environment(body["env"]),
                .metadata = read_metadata(body["metadata"])};
  TRY(spec.lifecycle, read_lifecycle(body));
  TRY(spec.network_policy, read_network_policy(body["network_policy"]));
  return spec;
}

Result<SandboxChange> read_sandbox_change(JsonView body) {
  SandboxChange change;
  if (body["metadata"]) change.metadata = read_metadata(body["metadata"]);
  TRY(change.lifecycle, read_lifecycle(body));
  if (const JsonView policy = body["network_policy"]) {
    TRY(change.network_policy, read_network_policy_change(policy));
  }
  return change;
}

Result<egress::Document> read_ceiling(JsonView body) { return egress::parse_document(body.json(), ""); }

Result<CommandSpec> read_command_spec(JsonView body) {
  TRY(CommandSpec spec, read_process(body));
  spec.open_stdin = body["stdin"].boolean().value_or(false);
  spec.pty = read_terminal_size(body["pty"]);
  return spec;
}

Result<CommandSpec> read_terminal_spec(JsonView body) {
  TRY(CommandSpec spec, read_process(body));
  spec.pty = read_terminal_size(body["size"]);
  return spec;
}

WatchSpec read_watch_spec(JsonView body) {
  return {.path = body["path"].text(),
          .recursive = body["recursive"].boolean().value_or(false),
          .user = body["user"].copy_of_string()};
}

std::optional<PtySize> read_terminal_size(JsonView size) {
  if (!size) return std::nullopt;
  return PtySize{.cols = *size["cols"].integer(), .rows = *size["rows"].integer()};
}

Result<std::string> read_data(JsonView object) {
  auto data = from_base64(*object["data_base64"].string());
  if (!data) return invalid_field("data_base64", "must be standard, padded base64 on one line");
  return *std::move(data);
}

Result<std::vector<FileWrite>> read_file_writes(const std::vector<JsonView>& entries, size_t most_bytes) {
  std::vector<FileWrite> writes;
  size_t total = 0;
  for (const JsonView entry : entries) {
    TRY(std::string data, read_data(entry));
    total += data.size();
    if (total > most_bytes) {
      return with_detail(
          fail(Code::kTooLarge, "data_base64 must come to at most {} bytes; PUT files takes any size",
               most_bytes),
          "field", "data_base64");
    }
    writes.push_back({.path = entry["path"].text(),
                      .data = std::move(data),
                      .append = entry["append"].boolean().value_or(false)});
  }
  return writes;
}

}  // namespace airlock::api::native
