#include "cli/client/policy_flags.h"

#include <cstdlib>
#include <set>

#include "base/loop.h"
#include "cli/client/json_file.h"
#include "cli/client/secrets.h"
#include "cli/console.h"
#include "model/egress/shorthand.h"

namespace airlock::cli {
namespace {

constexpr size_t kFileLimit = 2 * kMiB;

Result<egress::Document> read_policy_file(const std::string& name) {
  const bool is_input = name == "-";
  TRY(const std::string content,
      is_input ? Loop{}.run(read_all_input(kFileLimit)) : read_file(name, kFileLimit));
  const std::string shown = is_input ? "standard input" : name;
  const auto value = parse_json_file(content);
  if (!value) return while_doing(shown, value.error());
  auto document = egress::parse_document(format_json(*value), "");
  if (!document) return while_doing(shown, std::move(document).error());

  // SPACE lets unknown keys pass at the top, where a misplaced "deny" would then go unnoticed.
  TRY(const json::value normalised, parse_json(egress::to_json(*document)));
  for (const auto& member : value->as_object()) {
    const std::string_view key = member.key();
    if (field(normalised, key).is_null())
      complain(fmt::format("{}: \"{}\" means nothing at the top of a policy, and is ignored", shown, key));
  }
  return document;
}

Result<std::optional<std::string>> value_in_environment(const std::string& name) {
  const char* const text = std::getenv(name.c_str());
  if (text == nullptr) return std::nullopt;
  TRY(std::string value, secret_value_from(text, "the variable " + name));
  return value;
}

Task<Result<>> provide_secret(ApiClient& api, std::string name) {
  CO_TRY(const auto value, value_in_environment(name));
  if (value) {
    CO_TRY(const json::value secret, co_await store_secret(api, name, *value));
    complain(fmt::format("stored the secret {} from the environment{}", name,
                         field(secret, "version") == 1 ? "" : ", in place of its last value"));
    co_return Result<>{};
  }
  const auto stored = co_await api.call("GET", secret_path(name));
  if (stored) co_return Result<>{};
  if (stored.error().code != Code::kNotFound) co_return Failure{stored.error()};
  co_return fail(Code::kNotFound,
                 "no secret is named {0}; export a variable {0}, or run: airlock secret set {0}", name);
}

}  // namespace

Result<json::value> describe_policy(const PolicyOptions& options) {
  egress::Document document;
  if (options.file) {
    TRY(document, read_policy_file(*options.file));
  }
  for (const std::string& rule : options.allow) {
    if (const auto added = egress::add_allow(document, rule); !added)
      return while_doing("--allow", added.error());
  }
  for (const std::string& rule : options.deny) {
    if (const auto added = egress::add_deny(document, rule); !added)
      return while_doing("--deny", added.error());
  }
  for (const std::string& spec : options.secrets) {
    const auto name = egress::add_secret(document, spec);
    if (!name) return while_doing("--secret", name.error());
    TRY(value_in_environment(*name));
  }
  TRY(egress::check_document(document));
  if (!options.deny.empty() && !document.deny.empty() && document.allow.empty() &&
      !document.allows_by_default)
    complain("this policy allows nothing; for everything but what --deny names, add --allow all");
  return parse_json(egress::to_json(document));
}

Task<Result<>> provide_secrets(ApiClient& api, PolicyOptions options) {
  std::set<std::string> names;
  for (const std::string& spec : options.secrets) {
    egress::Document unused;
    CO_TRY(const std::string name, egress::add_secret(unused, spec));
    if (names.insert(name).second) CO_TRY(co_await provide_secret(api, name));
  }
  co_return Result<>{};
}

}  // namespace airlock::cli
