#include "api/ingress/screen.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/crypto.h"
#include "base/text.h"
#include "model/checks.h"
#include "model/egress/ascii.h"
#include "session/access.h"

namespace airlock::api::ingress {
namespace {

using Names = std::span<const std::string_view>;

constexpr size_t kCredentialDigits = 64;
constexpr auto kCredentialPrefixes = std::to_array<std::string_view>(
    {"alk_", "e2b_", "dpt_", session::kSandboxTokenPrefix, session::kTrafficTokenPrefix});

constexpr std::array kOurHeaders{kSandboxHeader, kPortHeader, kTrafficTokenHeader, kVariablesHeader};

// These act on the parent domain, on other ports, or on a proxy before this server.
constexpr auto kBeyondAHostName = std::to_array<std::string_view>(
    {"Alt-Svc", "Clear-Site-Data", "Set-Cookie2", "X-Accel-Redirect", "X-Sendfile"});

// A browser or a cache remembers these for the whole origin, or for a URL that is also the API's.
constexpr auto kBeyondAReply = std::to_array<std::string_view>(
    {"Accept-CH", "CDN-Cache-Control", "Critical-CH", "Expect-CT", "Expires", "NEL", "Origin-Agent-Cluster",
     "Public-Key-Pins", "Report-To", "Reporting-Endpoints", "Service-Worker-Allowed", "Set-Cookie",
     "Set-Login", "Strict-Transport-Security", "Surrogate-Control", "Use-As-Dictionary", "X-Accel-Expires"});

// Some servers let the first two replace the path. After the third, requests would pass unread.
constexpr auto kRerouting = std::to_array<std::string_view>({"X-Original-URL", "X-Rewrite-URL", "Upgrade"});

bool is_among(Names names, const http::Field& field) {
  return std::ranges::any_of(names, std::bind_front(http::is_same_variable, field.name));
}

bool holds_basic_credential(std::string_view value) {
  constexpr std::string_view kScheme = "Basic ";
  return http::equal_ignoring_case(value.substr(0, kScheme.size()), kScheme) &&
         holds_credential(from_base64(trim(value.substr(kScheme.size()))).value_or(""));
}

std::string without_credentials(std::string_view list, char separator) {
  std::vector<std::string_view> items = split(list, separator);
  std::erase_if(items, holds_credential);
  return std::string{trim(fmt::to_string(fmt::join(items, std::string{separator})))};
}

// Without a Domain, a cookie is for the one host that set it.
std::string for_this_host(std::string_view cookie) {
  std::vector<std::string_view> parts = split(cookie, ';');
  const auto is_domain = [](std::string_view attribute) {
    return http::equal_ignoring_case(trim(attribute.substr(0, attribute.find('='))), "Domain");
  };
  parts.erase(std::remove_if(parts.begin() + 1, parts.end(), is_domain), parts.end());
  return fmt::to_string(fmt::join(parts, ";"));
}

}  // namespace

bool holds_credential(std::string_view text) {
  if (text.size() < kCredentialDigits) return false;
  const std::string folded = egress::lowered(text);
  for (const std::string_view prefix : kCredentialPrefixes) {
    for (size_t at = folded.find(prefix); at != std::string::npos; at = folded.find(prefix, at + 1)) {
      if (is_secret(std::string_view{folded}.substr(at, prefix.size() + kCredentialDigits), prefix))
        return true;
    }
  }
  return false;
}

void screen_request(http::Headers& headers) {
  http::Headers kept;
  for (http::Field field : headers) {
    if (is_among(kOurHeaders, field) || holds_credential(field.name)) continue;
    if (holds_credential(field.value)) {
      const bool is_cookie = http::equal_ignoring_case(field.name, "Cookie");
      if (!is_cookie && !http::equal_ignoring_case(field.name, kSubprotocolHeader)) continue;
      field.value = without_credentials(field.value, is_cookie ? ';' : ',');
      if (field.value.empty()) continue;
    }
    if (!holds_basic_credential(field.value)) kept.add(std::move(field.name), std::move(field.value));
  }
  headers = std::move(kept);
}

void add_variables(http::Headers& headers, const Environment& variables) {
  constexpr size_t kLongestLine = 8000;
  std::string joined;
  for (const auto& [name, value] : variables) joined.append(name).append(1, '=').append(value) += '\0';
  const std::string encoded = to_base64(joined);
  for (size_t at = 0; at == 0 || at < encoded.size(); at += kLongestLine) {
    headers.add(std::string{kVariablesHeader}, encoded.substr(at, kLongestLine));
  }
}

void screen_reply(http::Headers& headers, Site site) {
  http::Headers kept;
  for (const http::Field& field : headers) {
    if (is_among(kBeyondAHostName, field) || (site == Site::kApi && is_among(kBeyondAReply, field))) continue;
    const bool is_cookie = http::equal_ignoring_case(field.name, "Set-Cookie");
    kept.add(field.name, is_cookie ? for_this_host(field.value) : field.value);
  }
  headers = std::move(kept);
  if (site == Site::kOwn) return;
  headers.set("Content-Security-Policy", "sandbox");
  headers.set("X-Content-Type-Options", "nosniff");
  headers.set("Cache-Control", "no-store");
}

bool may_execute(std::string_view target, const http::Headers& headers) {
  const std::string path = egress::lowered(target.substr(0, target.find('?')));
  const auto is_plain = [](char c) { return is_word(c) || c == '/' || c == '-' || c == '.'; };
  return path.contains("execute") || !std::ranges::all_of(path, is_plain) ||
         std::ranges::any_of(headers, std::bind_front(is_among, kRerouting));
}

}  // namespace airlock::api::ingress
