#include <cstdlib>

#include "snapshot/s3/replies.h"
#include "snapshot/s3/settings.h"

namespace airlock::snapshot::s3 {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void parse_reply(std::string_view bytes) {
  const std::string code = parse_error_code(bytes);
  require(code.empty() || (is_credential(code) && code.size() <= 64));
  if (const auto page = parse_page(bytes)) {
    require(page->next != "");
    for (const BlobInfo& object : page->objects) require(!object.name.empty());
  }
  if (const auto grant = parse_grant(bytes)) {
    require(is_credential(grant->credentials.access_key) && is_credential(grant->credentials.session_token));
  }
}

// Whatever is taken can stand in a URL as it is, and cannot lead to another host or bucket.
void parse_settings(BucketOptions options) {
  options.environment = Fields{{"AWS_ACCESS_KEY_ID", "access"}, {"AWS_SECRET_ACCESS_KEY", "secret"}};
  const auto settings = read_settings(options);
  if (!settings) return;
  require(is_credential(settings->origin.host) &&
          settings->origin.host.find_first_of("/@?#\\%") == std::string::npos);
  const std::string path = settings->root + "/" + settings->prefix;
  require(escape_path(path) == path && !path.contains("/../") && !path.contains("//"));
}

}  // namespace
}  // namespace airlock::snapshot::s3

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  namespace s3 = airlock::snapshot::s3;
  const std::string text{data, size};
  s3::parse_reply(text);
  s3::parse_settings({.url = text});
  s3::parse_settings({.url = "s3://pail", .endpoint = text});
  s3::parse_settings({.url = "s3://pail", .region = text});
  return 0;
}
