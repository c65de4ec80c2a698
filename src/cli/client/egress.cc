// egress: a sandbox's log and policy, and the tenant's ceiling.
#include "base/text.h"
#include "cli/client/egress_log.h"
#include "cli/client/egress_text.h"
#include "cli/client/json_file.h"
#include "cli/client/policy_flags.h"
#include "cli/client/sandboxes.h"
#include "cli/console.h"

namespace airlock::cli {
namespace {

constexpr const char* kCeilingPath = "/v1/network-ceiling";

Task<Result<int>> print_policy(const json::value& policy, const EgressCommand& options) {
  return print(options.as_json ? format_json(policy) : format_json_file(policy));
}

Task<Result<int>> suggest(ApiClient& api, std::string id, EgressCommand options) {
  CO_TRY(const json::value policy, co_await api.call("GET", sandbox_path(id) + "/egress-suggestion"));
  CO_TRY(const egress::Document document, egress::parse_document(format_json(policy), "the suggestion"));
  CO_TRY(co_await print_policy(policy, options));
  if (const std::string flags = allow_flags(document); !flags.empty()) complain("as flags: " + flags);
  co_return 0;
}

// A null `policy` removes it.
Task<Result<int>> set_policy(ApiClient& api, std::string id, json::value policy, EgressCommand options) {
  CO_TRY(co_await provide_secrets(api, options.policy));
  json::object body;
  json::object& change = body["network_policy"].emplace_object();
  change["mode"] = policy.is_null() ? "inherit_template_default" : "set";
  if (!policy.is_null()) change["policy"] = policy;
  CO_TRY(json::value handle, co_await api.call("PATCH", sandbox_path(id), std::move(body)));
  CO_TRY(co_await finish_operation(api, std::move(handle)));
  co_return co_await print(options.as_json ? format_json(policy) : printable(id) + '\n');
}

Task<Result<int>> on_sandbox(ApiClient& api, json::value policy, EgressCommand options) {
  CO_TRY(const std::string id, co_await find_sandbox(api, options.sandbox.value_or("")));
  if (options.verb == "log") co_return co_await show_egress_log(api, id, options);
  if (options.verb == "suggest") co_return co_await suggest(api, id, options);
  if (options.verb == "set") co_return co_await set_policy(api, id, std::move(policy), options);
  CO_TRY(policy, co_await api.call("GET", sandbox_path(id) + "/network-policy"));
  co_return co_await print_policy(policy, options);
}

Task<Result<int>> on_ceiling(ApiClient& api, json::value policy, EgressCommand options) {
  if (options.none) {
    CO_TRY(co_await api.call("DELETE", kCeilingPath));
    co_return 0;
  }
  CO_TRY(const json::value ceiling,
         co_await api.call(policy.is_null() ? "GET" : "PUT", kCeilingPath, policy));
  co_return co_await print_policy(ceiling, options);
}

// An option that did nothing could pass for a restriction.
Result<> check_usage(const EgressCommand& options) {
  const std::string& verb = options.verb;
  const bool of_sandbox = verb == "log" || verb == "suggest" || verb == "show" || verb == "set";
  if (options.sandbox ? !of_sandbox : verb != "ceiling")
    return fail(Code::kInvalid,
                "egress takes log SANDBOX, suggest SANDBOX, show SANDBOX, set SANDBOX or ceiling");
  if ((options.follow || options.refused_only) && verb != "log")
    return fail(Code::kInvalid, "-f and --refused are for egress log");
  const bool changes = options.none || !options.policy.empty();
  if (changes && verb != "set" && verb != "ceiling")
    return fail(Code::kInvalid, "egress {} changes no policy; use egress set", verb);
  if (changes ? options.none && !options.policy.empty() : verb == "set")
    return fail(Code::kInvalid, "egress {} takes either --allow, --deny and --policy, or --none", verb);
  if (verb == "ceiling" && !options.policy.secrets.empty())
    return fail(Code::kInvalid, "a ceiling cannot have a --secret; give it to a sandbox");
  return {};
}

}  // namespace

Result<int> manage_egress(const DataDirFlag& data_dir, const EgressCommand& options) {
  TRY(check_usage(options));
  json::value policy;
  if (!options.policy.empty()) {
    TRY(policy, describe_policy(options.policy));
  }
  return with_api(data_dir, [&](ApiClient& api) {
    return options.sandbox ? on_sandbox(api, policy, options) : on_ceiling(api, policy, options);
  });
}

}  // namespace airlock::cli
