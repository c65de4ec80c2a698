#include "model/web_url.h"

#include <algorithm>

#include "base/text.h"

namespace airlock {
namespace {

constexpr auto kNone = std::string_view::npos;

std::string_view scheme_of(bool is_secure) { return is_secure ? "https" : "http"; }
uint16_t usual_port(bool is_secure) { return is_secure ? 443 : 80; }

std::optional<egress::Host> parse_host(std::string_view text) {
  if (auto name = egress::Hostname::parse(text)) return *std::move(name);
  const bool in_brackets = text.starts_with('[') && text.ends_with(']');
  const auto address = egress::Address::parse(in_brackets ? text.substr(1, text.size() - 2) : text);
  if (!address || in_brackets != text.contains(':')) return std::nullopt;
  return *address;
}

}  // namespace

std::optional<WebUrl> WebUrl::parse(std::string_view text) {
  const bool is_secure = text.starts_with("https://");
  if ((!is_secure && !text.starts_with("http://")) || text.size() > kLongest ||
      !std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; })) {
    return std::nullopt;
  }
  text = text.substr(0, text.find('#')).substr(text.find("//") + 2);
  const std::string_view authority = text.substr(0, text.find_first_of("/?"));
  const std::string_view target = text.substr(authority.size());

  const size_t colon = authority.ends_with(']') ? kNone : authority.rfind(':');
  const auto port =
      colon == kNone ? usual_port(is_secure) : parse_number<uint16_t>(authority.substr(colon + 1));
  auto host = parse_host(authority.substr(0, colon));
  if (!host || !port || *port == 0) return std::nullopt;
  return WebUrl{.is_secure = is_secure,
                .host = *std::move(host),
                .port = *port,
                .target = fmt::format("{}{}", target.starts_with('/') ? "" : "/", target)};
}

WebUrl WebUrl::of(const ImageRef& image, bool is_secure) {
  const std::string registry = image.registry == "docker.io" ? "registry-1.docker.io" : image.registry;
  return *parse(fmt::format("{}://{}/v2/{}", scheme_of(is_secure), registry, image.repository));
}

std::optional<WebUrl> WebUrl::follow(std::string_view location) const {
  if (location.empty()) return std::nullopt;
  if (location.starts_with("//")) return parse(fmt::format("{}:{}", scheme_of(is_secure), location));
  if (location.find(':') < location.find_first_of("/?#")) return parse(location);

  std::string_view kept = std::string_view{target}.substr(0, target.find('?'));
  if (!location.starts_with('?')) kept = kept.substr(0, location.starts_with('/') ? 0 : kept.rfind('/') + 1);
  return parse(fmt::format("{}://{}{}{}", scheme_of(is_secure), authority(), kept, location));
}

std::string WebUrl::authority() const {
  std::string written = std::visit([](const auto& known) -> std::string { return known.text(); }, host);
  if (written.contains(':')) written = fmt::format("[{}]", written);
  return port == usual_port(is_secure) ? written : fmt::format("{}:{}", written, port);
}

std::string WebUrl::text() const {
  return fmt::format("{}://{}{}", scheme_of(is_secure), authority(), target);
}

bool WebUrl::has_origin_of(const WebUrl& other) const {
  return is_secure == other.is_secure && host == other.host && port == other.port;
}

}  // namespace airlock
