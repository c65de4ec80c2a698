#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/units.h"

namespace airlock::snapshot::s3 {

// Any error's body fits in this.
inline constexpr size_t kSmallReplyBytes = 64 * kKiB;

struct Origin {
  bool is_secure = true;
  std::string host;  // With its port, if it has one.

  std::string text() const { return (is_secure ? "https://" : "http://") + host; }
  bool operator==(const Origin&) const = default;
};

using Fields = std::map<std::string, std::string>;

struct Request {
  std::string_view method = "GET";
  std::string path = "/";  // Neither this nor the query is escaped.
  Fields query;
  Fields headers;  // Their names are in lower case.
  std::string_view body;
  size_t most_reply_bytes = kSmallReplyBytes;
};

struct Reply {
  long status = 0;
  std::string body;
  uint64_t content_length = 0;  // As its header says.
  std::string etag;
  bool is_repeat = false;  // The server may have acted on the same request before.
};

// Both are spelled as a signature needs them, which also suits a URL or a form.
std::string escape_path(std::string_view path);
std::string encode_fields(const Fields& fields);

// Undoes each %XX, and leaves all else as it is.
std::string unescape(std::string_view text);

}  // namespace airlock::snapshot::s3
