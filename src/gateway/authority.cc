#include "gateway/authority.h"

#include "base/text.h"

namespace airlock::gateway {

std::optional<Authority> Authority::parse(std::string_view text) {
  Authority authority;
  if (const size_t colon = text.rfind(':'); colon != std::string_view::npos && !text.ends_with(']')) {
    authority.port = parse_number<uint16_t>(text.substr(colon + 1));
    if (!authority.port) return std::nullopt;
    text = text.substr(0, colon);
  }
  if (auto name = egress::Hostname::parse(text)) {
    authority.host = *std::move(name);
    return authority;
  }
  const bool in_brackets = text.starts_with('[') && text.ends_with(']');
  const auto address = egress::Address::parse(in_brackets ? text.substr(1, text.size() - 2) : text);
  if (!address || in_brackets != text.contains(':')) return std::nullopt;
  authority.host = *address;
  return authority;
}

std::string Authority::text() const {
  std::string written = std::visit([](const auto& known) -> std::string { return known.text(); }, host);
  if (written.contains(':')) written = fmt::format("[{}]", written);
  return port ? fmt::format("{}:{}", written, *port) : written;
}

}  // namespace airlock::gateway
