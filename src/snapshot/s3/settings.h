// Where a bucket is and who we are to it, from its options and the AWS_ variables.
#pragma once

#include <variant>

#include "snapshot/bucket.h"
#include "snapshot/s3/signing.h"

namespace airlock::snapshot::s3 {

struct WebIdentity {
  Origin sts;
  std::string role;
  std::string session_name;
  Path token_file;
};

using Identity = std::variant<Credentials, WebIdentity>;

struct Settings {
  std::string url;
  Origin origin;
  std::string root;    // The bucket's path: "/NAME", or empty if the host names it.
  std::string prefix;  // Of every key. Empty, or ends in a slash.
  std::string region;
  Identity identity;
  std::optional<std::string> ca_bundle;
};

// Does no I/O. An error names the option or variable, and never repeats its value.
Result<Settings> read_settings(const BucketOptions& options);

}  // namespace airlock::snapshot::s3
