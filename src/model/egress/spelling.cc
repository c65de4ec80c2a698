#include "model/egress/spelling.h"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <variant>

#include "base/text.h"
#include "model/checks.h"
#include "model/egress/ascii.h"
#include "model/egress/path.h"

namespace airlock::egress {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kLongestMethod = 32;
constexpr size_t kLongestRepositoryPart = 100;

bool is_repository_part(std::string_view part) {
  return part.size() <= kLongestRepositoryPart && part.find_first_not_of('.') != kNowhere &&
         std::ranges::all_of(part, [](char c) { return is_word(c) || c == '-' || c == '.'; });
}

// Takes it from the front of `text`.
Result<std::string> take_scheme(std::string_view& text) {
  const size_t end = text.find("://");
  if (end == kNowhere || text.find('/') < end) return "";
  std::string scheme = lowered(text.substr(0, end));
  text.remove_prefix(end + 3);
  if (scheme == "ws" || scheme == "wss") return scheme == "ws" ? "http" : "https";
  if (scheme == "http" || scheme == "https" || scheme == "tcp" || scheme == "udp") return scheme;
  return fail(Code::kInvalid,
              "has a scheme other than http and https: write tcp://HOST:PORT for any other protocol");
}

// Takes it from the end of `authority`. The colons of IPv6 begin none.
Result<std::optional<uint16_t>> take_port(std::string_view& authority) {
  const size_t colon = authority.rfind(':');
  if (colon == kNowhere) return std::nullopt;
  const std::string_view host = authority.substr(0, colon);
  if (host.contains(':') && !host.ends_with(']') && !host.contains('/')) return std::nullopt;
  const auto port = parse_number<uint16_t>(authority.substr(colon + 1));
  if (!port || *port == 0) return fail(Code::kInvalid, "must have a port from 1 to 65535 after its colon");
  authority = host;
  return port;
}

}  // namespace

Result<std::string> parse_method(std::string_view text) {
  std::string method{trim(text)};
  std::ranges::transform(method, method.begin(), to_upper);
  if (method.empty() || method.size() > kLongestMethod ||
      !std::ranges::all_of(method, [](char c) { return is_word(c) || c == '-'; })) {
    return fail(Code::kInvalid, "must be one HTTP method such as GET, of at most {} bytes", kLongestMethod);
  }
  return method;
}

Result<std::string> parse_path_prefix(std::string_view text) {
  if (!text.starts_with('/')) return fail(Code::kInvalid, "must be a path that begins with '/', such as /v1");
  if (text.contains('?')) return fail(Code::kInvalid, "must not have a query: rules see only the path");
  const auto path = RequestPath::parse(text);
  if (!path) {
    return fail(Code::kInvalid,
                "must have no control character, and write a space as %20, '#' as %23 and '%' as %25");
  }
  std::string prefix = path->text();
  if (prefix.size() > 1 && prefix.ends_with('/')) prefix.pop_back();
  if (prefix.size() > kLongestPathPrefix)
    return fail(Code::kInvalid, "must be at most {} bytes", kLongestPathPrefix);
  if (!path->is_surely_under(prefix)) return fail(Code::kInvalid, "must not have a \"..\" in disguise");
  const auto has_stray_star = [](std::string_view segment) {
    return segment != "*" && segment.contains('*');
  };
  if (std::ranges::any_of(split(prefix, '/'), has_stray_star)) {
    return fail(Code::kInvalid,
                "must have '*' only as a whole segment, as in /repos/*/issues: a prefix covers all below it");
  }
  return prefix;
}

Result<std::string> parse_repository(std::string_view text) {
  text = trim(text);
  if (text.ends_with('/')) text.remove_suffix(1);
  if (constexpr std::string_view kSite = "https://github.com/"; text.starts_with(kSite)) {
    text.remove_prefix(kSite.size());
  }
  while (text.ends_with(".git")) text.remove_suffix(4);
  const auto parts = split(text, '/');
  if (parts.size() != 2 || !std::ranges::all_of(parts, is_repository_part)) {
    return fail(Code::kInvalid, "must name one repository, as owner/name");
  }
  return std::string{text};
}

Result<Target> parse_typed_target(std::string_view text) {
  text = trim(text);
  if (text == "*" || text == "*.") {
    return fail(Code::kInvalid,
                "must have a name after its star, as in *.example.com: what stands for every host is "
                "egress.default_action, or the rule `all` on the command line");
  }
  if (Address::parse(text.substr(0, text.find('/')))) {
    TRY(const Range range, Range::parse(text));
    return range;
  }
  const bool is_wildcard = text.starts_with("*.");
  if (is_wildcard) text.remove_prefix(2);
  if (text.contains('*') || text.starts_with('.')) {
    return fail(Code::kInvalid, "must be written as *.example.com to cover the names below example.com");
  }
  TRY(Hostname name, Hostname::from_typed(text));
  if (is_wildcard) return Wildcard{std::move(name)};
  return name;
}

std::string to_text(const Target& target) {
  if (const auto* name = std::get_if<Hostname>(&target)) return name->text();
  if (const auto* wildcard = std::get_if<Wildcard>(&target))
    return wildcard->parent ? "*." + wildcard->parent->text() : "*";
  return std::get<Range>(target).text();
}

Result<Host> parse_host(std::string_view text) {
  if (const auto address = Address::parse(text)) return *address;
  return Hostname::from_typed(text);
}

std::string to_text(const Host& host) {
  return std::visit([](const auto& each) { return each.text(); }, host);
}

std::string to_text(const Host& host, uint16_t port) {
  if (const auto* address = std::get_if<Address>(&host))
    return Endpoint{.address = *address, .port = port}.text();
  return fmt::format("{}:{}", to_text(host), port);
}

Result<Socks> parse_socks_address(std::string_view text) {
  text = trim(text);
  const auto port = take_port(text).value_or(std::nullopt);
  if (text.starts_with('[') && text.ends_with(']') && text.contains(':'))
    text = text.substr(1, text.size() - 2);
  auto host = parse_host(text);
  if (port && host) return Socks{.host = *std::move(host), .port = *port};
  return fail(Code::kInvalid,
              "must be a host and a port, such as proxy.example.com:1080, with no scheme, user or password");
}

Result<Address> parse_resolver_address(std::string_view text) {
  const auto address = Address::parse(trim(text));
  if (address && address->v4()) return *address;
  return fail(Code::kInvalid, "must be an IPv4 address, such as 192.0.2.53");
}

Result<Locator> Locator::parse(std::string_view text) {
  text = trim(text);
  TRY(std::string scheme, take_scheme(text));
  text = text.substr(0, text.find_first_of("?#"));

  std::string_view authority = text.substr(0, text.find('/'));
  std::string_view path = text.substr(authority.size());
  if (authority.contains('@'))
    return fail(Code::kInvalid, "must not have a user or a password before its host");
  if (!scheme.starts_with("http") && path.size() > 1 && is_digit(path[1]) && Address::parse(authority)) {
    authority = text;  // What follows the slash is a range's length.
    path = {};
  }
  TRY(const auto port, take_port(authority));
  if (authority.starts_with('[') && authority.ends_with(']') && authority.contains(':')) {
    authority = authority.substr(1, authority.size() - 2);
  }
  TRY(Target target, parse_typed_target(authority));
  auto prefix = parse_path_prefix(path.empty() ? "/" : path);
  if (!prefix) return fail(Code::kInvalid, "has a path that {}", prefix.error().message);
  return Locator{
      .scheme = std::move(scheme), .target = std::move(target), .port = port, .path = *std::move(prefix)};
}

std::optional<uint16_t> Locator::usual_port() const {
  if (port || !scheme.starts_with("http")) return port;
  return scheme == "http" ? 80 : 443;
}

Destination Locator::destination() const {
  Destination made{.target = target};
  if (scheme == "udp") {
    made.protocol = Protocol::kUdp;
  } else if (scheme == "tcp" || (!scheme.empty() && std::holds_alternative<Range>(target))) {
    made.protocol = Protocol::kTcp;
  }
  if (const auto usual = usual_port()) made.ports = {*usual};
  if (path != "/") made.path_prefixes = {path};
  return made;
}

std::string member_of(std::string_view field, std::string_view key) {
  return field.empty() ? std::string{key} : fmt::format("{}.{}", field, key);
}

std::string item_of(std::string_view field, size_t index) { return fmt::format("{}[{}]", field, index); }

}  // namespace airlock::egress
