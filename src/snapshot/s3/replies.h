// The XML that S3 and STS answer with.
#pragma once

#include <optional>
#include <vector>

#include "snapshot/blobs.h"
#include "snapshot/s3/signing.h"

namespace airlock::snapshot::s3 {

// Such as "NoSuchKey": at most 64 letters, digits and dots, or else empty. An error's other text is never
// used, as it may repeat the request's credentials.
std::string parse_error_code(std::string_view xml);

struct Page {
  std::vector<BlobInfo> objects;    // Named by their whole keys, unescaped.
  std::optional<std::string> next;  // The token of the next page.
};

// Gives nothing unless the page is whole, and says whether it is the last.
std::optional<Page> parse_page(std::string_view xml);

struct Grant {
  Credentials credentials;
  Time expiry;
};

std::optional<Grant> parse_grant(std::string_view xml);

}  // namespace airlock::snapshot::s3
