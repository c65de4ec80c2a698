// What a builder's gateway is told while it pulls.
#pragma once

#include "model/egress/document.h"
#include "model/image_ref.h"

namespace airlock::control {

// GET and HEAD, to any host and port that the platform and the ceiling leave: a registry sends its clients on
// to hosts that nobody has named.
egress::Document pull_policy();

// Sends `login` to `url` and to nothing else. That is a builder's word for where the registry takes one: the
// repository itself, or a token endpoint. It is refused without TLS, unless both are on loopback.
Result<egress::Credential> credential_for(const ImageRef& image, const RegistryLogin& login,
                                          std::string_view url);

}  // namespace airlock::control
