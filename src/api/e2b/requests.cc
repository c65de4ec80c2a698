#include "api/e2b/requests.h"

#include <algorithm>

#include "api/e2b/errors.h"
#include "api/e2b/names.h"
#include "api/e2b/network.h"
#include "api/e2b/wire.h"
#include "base/text.h"
#include "http/url.h"
#include "model/checks.h"
#include "model/time_text.h"

namespace airlock::api::e2b {
namespace {

constexpr int64_t kLargestPage = 100;

Result<> refuse_what_is_missing(JsonView body) {
  // Callers know an MCP gateway that will not come up by these first words.
  if (body["mcp"]) return not_supported("Failed to start MCP gateway: mcp");
  if (!body["iam"]["tokens"].members().empty()) return not_supported("iam");
  if (!body["volumeMounts"].items().empty()) return not_supported("volumeMounts");
  return {};
}

Result<LifecycleChange> read_lifecycle(JsonView body, Duration usual_timeout) {
  const bool pauses = body["autoPause"].boolean().value_or(false);
  const bool keeps_memory = body["autoPauseMemory"].boolean().value_or(true);
  const bool resumes = body["autoResume"]["enabled"].boolean().value_or(false);
  if (!keeps_memory && !pauses) return invalid_field("autoPauseMemory", "needs autoPause");
  if (!keeps_memory && resumes) return invalid_field("autoPauseMemory", "must not be false with autoResume");
  const IdleAction pause = keeps_memory ? IdleAction::kSuspend : IdleAction::kStop;
  return LifecycleChange{.idle = IdlePolicy{.wake_on_access = resumes},
                         .expiry = Expiry::in(read_seconds(body["timeout"], usual_timeout),
                                              pauses ? pause : IdleAction::kDelete),
                         .retention = read_seconds(body["pausedRetentionSeconds"], 0s)};
}

Result<Ingress> read_ingress(JsonView network) {
  if (network["exposeLocalhostPorts"].boolean() == false)
    return not_supported("network.exposeLocalhostPorts: false");
  constexpr std::string_view kPortMark = "${PORT}";
  const bool is_public = network["allowPublicTraffic"].boolean().value_or(true);
  Ingress ingress{.otherwise = is_public ? Visibility::kPublic : Visibility::kPrivate,
                  .masked_host = network["maskRequestHost"].text()};
  std::string host = ingress.masked_host;
  while (host.contains(kPortMark)) host.replace(host.find(kPortMark), kPortMark.size(), "1");
  if (!std::ranges::all_of(host,
                           [](char c) { return is_word(c) || std::string_view{"-.:[]"}.contains(c); })) {
    return invalid_field("network.maskRequestHost", "must be a host, with a port or ${PORT} if you like");
  }
  for (const JsonView port : network["httpsPorts"].items()) {
    ingress.tls_ports.insert(static_cast<uint16_t>(port.integer().value_or(0)));
  }
  if (ingress.tls_ports.contains(kEnvdPort)) {
    return invalid_field("network.httpsPorts", fmt::format("must not have {}", kEnvdPort));
  }
  return ingress;
}

// Clients escape each key and value, make a query of those, and escape that as a parameter.
Result<std::map<std::string, std::string>> read_metadata_filter(std::string_view text) {
  const auto malformed = [] {
    return invalid_field("metadata", "must be escaped KEY=VALUE pairs, joined by &");
  };
  const auto inner = http::parse_target(fmt::format("/?{}", text));
  if (!inner) return malformed();
  std::map<std::string, std::string> pairs;
  for (const http::Field& pair : inner->query) {
    const auto key = http::unescape(pair.name);
    const auto value = http::unescape(pair.value);
    if (!key || !value) return malformed();
    if (pairs.emplace(*key, *value).first->second != *value) {
      return invalid_field("metadata", "must not ask for two values of one key");
    }
  }
  return pairs;
}

Result<> read_states(const http::Request& request, SandboxFilter& filter) {
  filter.running = filter.resting = request.parameter("state").value_or("").empty();
  for (const auto& [name, states] : request.query) {
    if (name != "state" || states.empty()) continue;
    for (const std::string_view state : split(states, ',')) {
      if (state != "running" && state != "paused") return invalid_field(name, "must list running or paused");
      (state == "running" ? filter.running : filter.resting) = true;
    }
  }
  return {};
}

}  // namespace

Result<NewSandbox> read_new_sandbox(JsonView body, Duration usual_timeout) {
  TRY(refuse_what_is_missing(body));
  const auto metadata = read_strings(body["metadata"]);
  SandboxSpec spec{
      .env = read_strings(body["envVars"]),
      .metadata = {metadata.begin(), metadata.end()},
      .resources = {.vcpu = body["cpuCount"].integer(), .memory_mib = body["memoryMB"].integer()}};
  TRY(spec.lifecycle, read_lifecycle(body, usual_timeout));
  TRY(spec.ingress, read_ingress(body["network"]));
  TRY(Egress egress, read_egress(body["network"], body["allow_internet_access"]));
  spec.network_policy = std::move(egress.policy);
  return NewSandbox{std::move(spec), std::move(egress.warnings)};
}

Result<> refuse_ingress_change(JsonView network, const Ingress& ingress) {
  TRY(const Ingress asked, read_ingress(network));
  for (const auto& [option, is_same] :
       {std::pair{"allowPublicTraffic", asked.otherwise == ingress.otherwise},
        std::pair{"maskRequestHost", asked.masked_host == ingress.masked_host},
        std::pair{"httpsPorts", asked.tls_ports == ingress.tls_ports}}) {
    if (network[option] && !is_same)
      return invalid_field(option, "can be set only when a sandbox is created");
  }
  return {};
}

Duration read_seconds(JsonView number, Duration otherwise) {
  const auto count = number.integer();
  return count ? std::chrono::seconds{*count} : otherwise;
}

std::map<std::string, std::string> read_strings(JsonView object) {
  std::map<std::string, std::string> strings;
  for (const auto& [key, value] : object.members()) strings.emplace(key, value.text());
  return strings;
}

Result<SandboxFilter> read_filter(const http::Request& request) {
  SandboxFilter filter{.failed = false};
  TRY(filter.metadata, read_metadata_filter(request.parameter("metadata").value_or("")));
  TRY(read_states(request, filter));
  if (const auto text = request.parameter("template")) {
    TRY(const TemplateName name, TemplateName::parse("template", *text));
    filter.template_ref = name.tag ? name.template_ref() : name.name + ":*";
  }
  if (const auto text = request.parameter("startedAfter")) {
    filter.created_after = parse_time(*text);
    if (!filter.created_after) return invalid_field("startedAfter", "must be an RFC 3339 time");
  }
  const std::string_view order = request.parameter("order").value_or("desc");
  if (order != "asc" && order != "desc") return invalid_field("order", "must be asc or desc");
  filter.oldest_first = order == "asc";
  return filter;
}

Result<PageRequest> read_page(const http::Request& request) {
  TRY(const auto limit, read_integer(request, "limit", 1, kLargestPage));
  PageRequest page{.limit = static_cast<uint64_t>(limit.value_or(kLargestPage))};
  if (const auto token = request.parameter("nextToken"); token && !token->empty()) page.cursor = *token;
  return page;
}

Result<std::optional<int64_t>> read_integer(const http::Request& request, std::string_view name,
                                            int64_t least, int64_t most) {
  const auto text = request.parameter(name);
  if (!text) return std::nullopt;
  const auto number = parse_number<int64_t>(*text);
  if (!number) return invalid_field(name, "must be a whole number");
  TRY(check_range(name, *number, least, most));
  return number;
}

}  // namespace airlock::api::e2b
