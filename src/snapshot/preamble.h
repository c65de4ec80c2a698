// How a key and a manifest both begin: eight letters, the format's version, and a random salt.
#pragma once

#include <string>
#include <string_view>

#include "base/crypto.h"
#include "snapshot/fields.h"

namespace airlock::snapshot {

// A blob has the lowest version that can hold it, so that an older Airlock reads all that it can.
inline constexpr uint32_t kFirstVersion = 1;
inline constexpr uint32_t kVersionWithRelease = 2;
inline constexpr uint32_t kFormatVersion = kVersionWithRelease;

inline constexpr size_t kPreambleBytes = 28;

inline std::string make_preamble(std::string_view magic, uint32_t version = kFirstVersion) {
  std::string preamble{magic};
  put_field(preamble, version);
  return preamble + random_bytes(kPreambleBytes - preamble.size());
}

// `what` names the blob. Succeeds only if `blob` has at least `least_bytes`.
inline Result<> check_preamble(std::string_view blob, std::string_view magic, size_t least_bytes,
                               std::string_view what) {
  std::array<char, 8> found{};
  uint32_t version = 0;
  if (FieldReader{blob}.take(found, version)) {
    if (view_of(found) != magic || version == 0)
      return fail(Code::kInternal, "{} is corrupt: it begins wrongly", what);
    if (version > kFormatVersion) {
      return fail(Code::kUnsupported, "{} has format version {}, and this Airlock reads up to version {}",
                  what, version, kFormatVersion);
    }
  }
  if (blob.size() < least_bytes) return fail(Code::kInternal, "{} is truncated", what);
  return {};
}

}  // namespace airlock::snapshot
