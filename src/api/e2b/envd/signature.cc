#include "api/e2b/envd/signature.h"

#include "api/e2b/envd/limits.h"
#include "base/crypto.h"
#include "base/text.h"

namespace airlock::api::e2b::envd {
namespace {

constexpr std::string_view kVersion = "v1_";
constexpr size_t kDigestBytes = 32;

// A stranger can have these hashed once for each sandbox. The guest takes no longer path or name.
constexpr size_t kMostPathBytes = 4096;
constexpr size_t kMostUserBytes = 256;
constexpr size_t kMostExpiryBytes = 20;

}  // namespace

Failure invalid_signature() { return fail(Code::kUnauthenticated, "invalid signature"); }

bool is_signed(const http::Request& request) {
  return request.path == "/files" && request.parameter("signature");
}

Result<> SearchBudget::check(Time now) const {
  if (paid_at_ <= now + kMostSearchDebt) return {};
  return fail(Code::kExhausted,
              "too many signatures have been wrong; try again, or use the sandbox's host name");
}

void SearchBudget::charge(Time now, int64_t tries) { paid_at_ = std::max(paid_at_, now) + tries * kTryCost; }

Result<Signature> Signature::parse(const http::Request& request) {
  const std::string_view given = request.parameter("signature").value_or("");
  const std::string_view path = request.parameter("path").value_or("");
  const std::string_view user = request.parameter("username").value_or("");
  if (!given.starts_with(kVersion) || path.size() > kMostPathBytes || user.size() > kMostUserBytes) {
    return invalid_signature();
  }
  // With a colon in the user's name, the end of a signed path could pass for another operation.
  if (user.contains(':')) return invalid_signature();
  const auto digest = from_base64(fmt::format("{}=", given.substr(kVersion.size())));
  if (!digest || digest->size() != kDigestBytes) return invalid_signature();

  Signature signature;
  signature.digest_ = to_hex(*digest);
  signature.before_token_ = fmt::format("{}:{}:{}:", path, request.method == "POST" ? "write" : "read", user);
  if (const auto expiry = request.parameter("signature_expiration")) {
    signature.expiry_ = parse_number<int64_t>(*expiry);
    if (!signature.expiry_ || expiry->size() > kMostExpiryBytes) return invalid_signature();
    signature.after_token_ = fmt::format(":{}", *expiry);
  }
  return signature;
}

bool Signature::is_made_with(std::string_view token) const {
  return equal_in_constant_time(sha256(fmt::format("{}{}{}", before_token_, token, after_token_)), digest_);
}

bool Signature::is_expired(Time now) const {
  return expiry_ && *expiry_ < std::chrono::floor<std::chrono::seconds>(now.time_since_epoch()).count();
}

}  // namespace airlock::api::e2b::envd
