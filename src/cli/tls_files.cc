#include "cli/tls_files.h"

#include <algorithm>

#include "base/text_file.h"
#include "model/time_text.h"

namespace airlock::cli {
namespace {

// DER is not text, and is left as it is.
std::string as_saved(std::string_view content) {
  const auto text = normalise_text(content);
  return text && text->contains("-----BEGIN ") ? *text : std::string{content};
}

}  // namespace

Result<std::vector<Certificate>> read_certificates(const Path& file) {
  TRY(const std::string content, read_file(file));
  auto certificates = Certificate::read_all(as_saved(content));
  if (!certificates) return while_doing(file.native(), std::move(certificates).error());
  return certificates;
}

Result<http::Identity> parse_identity(std::string_view certificates, std::string_view key, Time now) {
  auto chain = Certificate::read_all(as_saved(certificates));
  if (!chain) return while_doing("--tls-cert", std::move(chain).error());
  auto secret = PrivateKey::read(as_saved(key));
  if (!secret) return while_doing("--tls-key", std::move(secret).error());

  const auto own = std::ranges::find_if(*chain, [&](const auto& each) { return each.belongs_to(*secret); });
  if (own == chain->end())
    return fail(Code::kInvalid, "the key does not match the certificate in --tls-cert");
  if (now > own->not_after()) {
    return fail(Code::kInvalid, "--tls-cert: the certificate expired at {}; renew it",
                format_time(own->not_after()));
  }
  if (now < own->not_before()) {
    return fail(Code::kInvalid, "--tls-cert: the certificate is not valid until {}; is the clock right?",
                format_time(own->not_before()));
  }
  std::rotate(chain->begin(), own, own + 1);
  return http::Identity{.chain = *std::move(chain), .key = *std::move(secret)};
}

Result<std::optional<http::Identity>> read_identity(const PublicOptions& options, Time now) {
  if (!options.certificate) {
    if (options.key) return fail(Code::kInvalid, "--tls-key needs --tls-cert");
    return std::nullopt;
  }
  const auto certificates = read_file(*options.certificate);
  if (!certificates) return while_doing("--tls-cert", certificates.error());
  const auto key = options.key ? read_file(*options.key) : certificates;
  if (!key) return while_doing("--tls-key", key.error());
  if (!options.key && !as_saved(*key).contains("PRIVATE KEY-----") && Certificate::read_all(as_saved(*key))) {
    return fail(Code::kInvalid, "--tls-cert has no key in it; name the key's file with --tls-key");
  }
  TRY(http::Identity identity, parse_identity(*certificates, *key, now));
  TRY(http::TlsServer::make([&](std::string_view) { return identity; }));
  return identity;
}

}  // namespace airlock::cli
