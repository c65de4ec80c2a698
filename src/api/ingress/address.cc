#include "api/ingress/address.h"

#include "api/e2b/wire.h"
#include "base/text.h"
#include "model/checks.h"
#include "model/egress/ascii.h"

namespace airlock::api::ingress {
namespace {

// In lower case, and without a port or a closing dot.
std::string name_in(std::string_view authority) {
  std::string_view name = authority.substr(0, authority.find(':'));
  if (name.ends_with('.')) name.remove_suffix(1);
  return egress::lowered(name);
}

Result<std::optional<Address>> make_address(std::string_view sandbox, std::string_view port, Site site) {
  const auto number = parse_number<uint16_t>(port);
  if (number.value_or(0) == 0) return fail(Code::kInvalid, "a sandbox's port must be from 1 to 65535");
  return Address{.sandbox = std::string{sandbox}, .port = *number, .site = site};
}

Result<std::optional<Address>> by_host_name(std::string_view host, std::string_view domain) {
  const std::string name = name_in(host);
  const std::string_view label = std::string_view{name}.substr(0, name.find('.'));
  const size_t hyphen = label.find('-');
  if (hyphen == 0 || hyphen == std::string_view::npos) return std::nullopt;
  const std::string_view port = label.substr(0, hyphen);
  const std::string_view sandbox = label.substr(hyphen + 1);
  const bool is_under_domain = !domain.empty() && name == fmt::format("{}.{}", label, name_in(domain));
  const bool is_ours = e2b::parse_sandbox_id(sandbox) || is_under_domain;
  if (!is_ours || !std::ranges::all_of(port, is_digit)) return std::nullopt;
  return make_address(sandbox, port, Site::kOwn);
}

Result<std::optional<Address>> by_headers(const http::Headers& headers) {
  const size_t sandboxes = headers.count(kSandboxHeader);
  const size_t ports = headers.count(kPortHeader);
  if (sandboxes == 0 && ports == 0) return std::nullopt;
  if (sandboxes != 1 || ports != 1) {
    return fail(Code::kInvalid, "send {} and {} together, once each", kSandboxHeader, kPortHeader);
  }
  return make_address(*headers.get(kSandboxHeader), *headers.get(kPortHeader), Site::kApi);
}

}  // namespace

Result<std::optional<Address>> find_address(const http::Headers& headers, std::string_view domain) {
  TRY(auto named, by_host_name(headers.get("Host").value_or(""), domain));
  return named ? std::move(named) : by_headers(headers);
}

}  // namespace airlock::api::ingress
