// Makes the guest's programs trust the root that signs for its gateway.
#pragma once

#include <array>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/files.h"
#include "model/environment.h"

namespace airlock::guest {

inline constexpr const char* kTrustBundle = "/etc/ssl/certs/ca-certificates.crt";

// update-ca-certificates makes the bundle anew, and takes this in.
inline constexpr const char* kEgressRootFile = "/usr/local/share/ca-certificates/airlock-egress.crt";

// For the programs and libraries that bring roots of their own.
inline constexpr auto kTrustVariables = std::to_array<std::pair<const char*, const char*>>({
    {"SSL_CERT_FILE", kTrustBundle},
    {"CURL_CA_BUNDLE", kTrustBundle},
    {"REQUESTS_CA_BUNDLE", kTrustBundle},
    {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", kTrustBundle},
    {"NODE_EXTRA_CA_CERTS", kEgressRootFile},
});

class TrustStore {
 public:
  // At boot. Does all that does not depend on the root, so that a base has it and a new sandbox only appends
  // a few hundred bytes. Whatever fails is left to add(). The files are those below `top`. Where a
  // template's `variables` name other bundles than ours, those get the root too.
  explicit TrustStore(Path top, const Environment& variables = {});

  // In place of any other egress root. Touches nothing if this one has been added. After a failure, as on a
  // full disk, the other roots are as they were, and it can be tried again.
  Result<> add(std::string_view key_id, std::string_view pem);

 private:
  struct Bundle {
    Path file;
    bool has_a_root = false;  // Of any key.
  };

  Path path(const Path& absolute) const { return top_ / absolute.relative_path(); }
  Result<Fd> open_to_write(const Path& absolute) const;
  void include(const Path& file);
  Result<> add_to(const Bundle& bundle, const std::string& entry) const;

  Path top_;
  std::mutex mutex_;
  std::vector<Bundle> bundles_;
  std::string key_id_;  // Of the root that all the files have, or empty.
};

// `bundle`, with every byte but those of egress roots' entries.
std::string without_egress_roots(std::string_view bundle);

}  // namespace airlock::guest
