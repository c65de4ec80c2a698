#include "snapshot/s3/signing.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "base/crypto.h"
#include "base/text.h"

namespace airlock::snapshot::s3 {
namespace {

std::string stamp_of(Time time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  ::gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", &parts)};
}

}  // namespace

void sign(Request& request, const Credentials& credentials, std::string_view region, Time now) {
  const std::string stamp = stamp_of(now);
  request.headers["x-amz-date"] = stamp;
  if (!credentials.session_token.empty()) request.headers["x-amz-security-token"] = credentials.session_token;

  std::string names;
  std::string lines;
  for (const auto& [name, value] : request.headers) {
    names += (names.empty() ? "" : ";") + name;
    lines += fmt::format("{}:{}\n", name, value);
  }
  const std::string canonical =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, escape_path(request.path),
                  encode_fields(request.query), lines, names, request.headers.at("x-amz-content-sha256"));

  const std::string scope = fmt::format("{}/{}/s3/aws4_request", stamp.substr(0, 8), region);
  std::string key = "AWS4" + credentials.secret_key;
  for (const std::string_view step : split(scope, '/')) key = from_hex(hmac_sha256(key, step)).value();
  const std::string signature =
      hmac_sha256(key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", stamp, scope, sha256(canonical)));
  request.headers["authorization"] =
      fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}", credentials.access_key,
                  scope, names, signature);
}

bool is_credential(std::string_view text) {
  return !text.empty() && text.size() <= 16 * kKiB &&
         std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

}  // namespace airlock::snapshot::s3
