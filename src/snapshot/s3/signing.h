// AWS Signature Version 4. That of libcurl 7.88 is wrong for a query that is not already in canonical form.
#pragma once

#include "snapshot/s3/request.h"

namespace airlock::snapshot::s3 {

struct Credentials {
  std::string access_key;
  std::string secret_key;
  std::string session_token;  // May be empty.
};

// Adds the headers that sign it. It must have `host` and `x-amz-content-sha256` already.
void sign(Request& request, const Credentials& credentials, std::string_view region, Time now);

// Whether it can stand in a header as it is: 1 to 16,384 visible ASCII characters.
bool is_credential(std::string_view text);

}  // namespace airlock::snapshot::s3
