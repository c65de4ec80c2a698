// How a request names an image in a registry.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock {

// `[registry/]repository[:tag][@sha256:hex]`, with Docker's defaults filled in.
struct ImageRef {
  // An error names `field`, and the part that is wrong.
  static Result<ImageRef> parse(std::string_view text, std::string_view field = "image");

  std::string text() const;  // The one full spelling.
  bool is_our_base() const;  // E2B's default image stands for our `base`.
  bool operator==(const ImageRef&) const = default;

  std::string registry;  // A host, perhaps with a port.
  std::string repository;
  std::string tag;     // These two: at least one is set, and the digest wins.
  std::string digest;  // "sha256:" and 64 hex digits.
};

struct RegistryLogin {
  std::string username;
  std::string password;

  bool operator==(const RegistryLogin&) const = default;
};

struct ImageSource {
  std::string reference;
  std::optional<RegistryLogin> login;  // Never stored, and never given to a guest.

  bool operator==(const ImageSource&) const = default;
};

}  // namespace airlock
