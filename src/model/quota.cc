#include "model/quota.h"

#include <algorithm>

#include "model/checks.h"

namespace airlock {
namespace {

Error::Detail reason() { return {"reason", "quota_exceeded"}; }

}  // namespace

std::optional<Quota> parse_quota(std::string_view name) { return parse_enum<Quota>(kQuotaNames, name); }

Result<> validate(const QuotaChange& change) {
  for (const auto& [quota, limit] : change) {
    if (limit) TRY(check_range(name_of(quota), *limit, least_limit(quota), most_limit(quota)));
  }
  return {};
}

Failure quota_exceeded(std::string message) {
  return Failure{Error{.code = Code::kExhausted, .message = std::move(message), .details = {reason()}}};
}

bool is_quota_exceeded(const Error& error) { return std::ranges::count(error.details, reason()) > 0; }

}  // namespace airlock
