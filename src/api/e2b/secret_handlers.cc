// The tenant's secrets: the same that /v1 has.
#include "api/e2b/errors.h"
#include "api/e2b/handlers.h"
#include "api/e2b/placeholders.h"
#include "api/e2b/requests.h"
#include "model/egress/ascii.h"
#include "model/time_text.h"

namespace airlock::api::e2b {
namespace {

constexpr std::string_view kIdPrefix = "sec_";

control::Secrets& secrets(const Call& call) { return call.services.control.secrets(); }

Json secret_json(bool with_placeholder, const SecretRecord& secret) {
  Json metadata = Json::object();
  for (const auto& [key, value] : secret.metadata) metadata.add(key, value);
  Json json = Json::object({{"secretID", fmt::format("{}{}", kIdPrefix, secret.id.hex())},
                            {"name", secret.name},
                            {"currentVersion", secret.version},
                            {"metadata", metadata},
                            {"randomizedPlaceholder", false},
                            {"createdAt", format_time(secret.created_at)},
                            {"updatedAt", format_time(secret.updated_at)}});
  const egress::ValuePart reference{.is_secret = true, .text = secret.name};
  if (with_placeholder) json.add("placeholder", with_placeholders({&reference, 1}));
  return json;
}

// As in E2B, though a placeholder here is no credential: it holds only the name.
bool gets_placeholders(const Call& call) {
  return call.caller.key().role >= Role::kMember && call.request().parameter("includePlaceholder") != "false";
}

// E2B keeps names in lower case. One that /v1 made is found as it is spelled.
Task<Result<SecretRecord>> find_by_name(const Call& call, std::string name) {
  auto found = co_await secrets(call).get(call.tenant, name);
  co_return found ? found : co_await secrets(call).get(call.tenant, egress::lowered(name));
}

Task<Result<SecretRecord>> find(const Call& call) {
  const std::string text{call.match.parameter("secret")};
  const auto id = text.starts_with(kIdPrefix) ? Uuid::parse_hex(text.substr(kIdPrefix.size())) : std::nullopt;
  auto found = co_await (id ? secrets(call).get(call.tenant, *id) : find_by_name(call, text));
  if (found) co_return found;
  co_return fail(Code::kNotFound, "secret {} was not found", text);
}

Task<Result<>> put(Call& call, std::string name, bool exists) {
  control::Secrets::PutOptions options{.exists = exists};
  if (const JsonView metadata = call.body()["metadata"]) options.metadata = read_strings(metadata);
  CO_TRY(const SecretRecord secret,
         co_await secrets(call).put(call.tenant, std::move(name), call.body()["value"].text(),
                                    std::move(options)));
  co_return co_await call.reply(exists ? 200 : 201, secret_json(/*with_placeholder=*/!exists, secret));
}

}  // namespace

Task<> respell_secrets(Call& call, egress::Document& policy) {
  for (egress::HeaderTemplates& rule : policy.header_rules) {
    for (auto& header : rule.headers) {
      for (egress::ValuePart& part : header.value) {
        if (!part.is_secret) continue;
        if (const auto secret = co_await find_by_name(call, part.text)) part.text = secret->name;
      }
    }
  }
}

Task<Result<>> create_secret(Call& call) {
  if (call.body()["randomizedPlaceholder"].boolean() == true)
    co_return not_supported("randomizedPlaceholder");
  std::string name = egress::lowered(call.body()["name"].text());
  if (name.starts_with(kIdPrefix)) co_return invalid_field("name", "must not start with sec_, as ids do");
  co_return co_await put(call, std::move(name), /*exists=*/false);
}

Task<Result<>> list_secrets(Call& call) {
  CO_TRY(PageRequest page, read_page(call.request()));
  CO_TRY(const auto found, co_await secrets(call).list(call.tenant, std::move(page)));
  const auto describe = std::bind_front(secret_json, gets_placeholders(call));
  co_return co_await call.reply_page(Json::array_of(found.items, describe), found.next_cursor);
}

Task<Result<>> get_secret(Call& call) {
  CO_TRY(const SecretRecord secret, co_await find(call));
  co_return co_await call.reply(200, secret_json(gets_placeholders(call), secret));
}

Task<Result<>> update_secret(Call& call) {
  CO_TRY(const SecretRecord secret, co_await find(call));
  co_return co_await put(call, secret.name, /*exists=*/true);
}

Task<Result<>> delete_secret(Call& call) {
  CO_TRY(const SecretRecord secret, co_await find(call));
  CO_TRY(co_await secrets(call).remove(call.tenant, secret.name));
  co_return co_await call.reply_done();
}

}  // namespace airlock::api::e2b
