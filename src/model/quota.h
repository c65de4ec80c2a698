// What a tenant may have, and what it has.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "base/result.h"

namespace airlock {

enum class Quota {
  kSandboxes,  // In any state...
  kVcpu,       // ...but these two count only sandboxes and builders that have a VM.
  kMemoryMib,
  kDiskMib,      // The sizes of all its sandboxes' and builders' disks, used or not.
  kStoredBytes,  // What its snapshots and templates take in the store.
  kRequestsPerSecond,
};

// The spellings in the API and in stored data.
inline constexpr std::array<std::string_view, 6> kQuotaNames{
    "sandboxes", "vcpu", "memory_mib", "disk_mib", "stored_bytes", "requests_per_second"};

inline std::string_view name_of(Quota quota) { return kQuotaNames.at(static_cast<size_t>(quota)); }
std::optional<Quota> parse_quota(std::string_view name);

// Among limits, one that is missing is no limit. Among amounts in use, it is zero.
using Amounts = std::map<Quota, int64_t>;

// Sets those that have a value, and lifts those that have none.
using QuotaChange = std::map<Quota, std::optional<int64_t>>;

// A rate of zero would lock an operator out for good. The greatest is exact as a double.
constexpr int64_t least_limit(Quota quota) { return quota == Quota::kRequestsPerSecond ? 1 : 0; }
constexpr int64_t most_limit(Quota quota) {
  return quota == Quota::kRequestsPerSecond ? 1'000'000 : (int64_t{1} << 53) - 1;
}

// An error names the quota as its field.
Result<> validate(const QuotaChange& change);

// kExhausted, with the detail `reason` (quota_exceeded). Trying again does not help.
Failure quota_exceeded(std::string message);
bool is_quota_exceeded(const Error& error);

}  // namespace airlock
