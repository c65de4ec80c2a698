#include "control/build/tool_access.h"

#include "base/crypto.h"
#include "model/egress/stand_in.h"
#include "model/web_url.h"

namespace airlock::control {
namespace {

std::vector<std::string> reading_methods() { return {"GET", "HEAD"}; }

}  // namespace

egress::Document pull_policy() {
  return {.allow = {egress::Destination{.target = egress::every_stand_in(), .methods = reading_methods()},
                    egress::Destination{.target = egress::Wildcard{}, .methods = reading_methods()}}};
}

Result<egress::Credential> credential_for(const ImageRef& image, const RegistryLogin& login,
                                          std::string_view url) {
  const auto place = WebUrl::parse(url);
  const auto path = place ? egress::RequestPath::parse(place->target) : std::nullopt;
  if (!path || path->text().size() > egress::kLongestPathPrefix || path->text().contains('*')) {
    return fail(Code::kUnavailable, "{} asks for credentials at what is not a usable URL", image.registry);
  }
  const bool stays_here =
      egress::is_loopback(place->host) && egress::is_loopback(WebUrl::of(image, false).host);
  if (!place->is_secure && !stays_here) {
    return fail(Code::kForbidden, "{} asks for credentials at {} without TLS, so they are not sent",
                image.registry, place->authority());
  }
  // The password by itself is not masked: a layer may hold the same bytes, and would arrive damaged.
  const std::string encoded = to_base64(login.username + ':' + login.password);
  return egress::Credential{.label = "the registry's login",
                            .host = egress::name_for_gateway(place->host),
                            .port = place->port,
                            .path_prefix = path->text(),
                            .methods = reading_methods(),
                            .header = "authorization",
                            .value = "Basic " + encoded,
                            .masks = {encoded}};
}

}  // namespace airlock::control
