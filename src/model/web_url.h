// The URLs of a pull: a registry's own, and those that it sends a client on to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/egress/policy.h"
#include "model/image_ref.h"

namespace airlock {

struct WebUrl {
  static constexpr size_t kLongest = 16 * 1024;

  // http or https, in visible ASCII, with no user. A fragment is dropped.
  static std::optional<WebUrl> parse(std::string_view text);

  // Of /v2/REPOSITORY at the image's registry.
  static WebUrl of(const ImageRef& image, bool is_secure);

  // Where a Location header in a reply to this leads.
  std::optional<WebUrl> follow(std::string_view location) const;

  std::string authority() const;  // Without its scheme's usual port.
  std::string text() const;
  bool has_origin_of(const WebUrl& other) const;
  bool operator==(const WebUrl&) const = default;

  bool is_secure = true;
  egress::Host host;
  uint16_t port = 443;
  std::string target;  // The path, which begins with '/', and the query.
};

}  // namespace airlock
