// Randomness, hashes and the usual spellings of bytes, on OpenSSL.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"

namespace airlock {

std::string random_bytes(size_t count);

// Digests are 64 lower-case hex digits.
std::string sha256(std::string_view bytes);
Result<std::string> sha256_of_file(const Path& path);
std::string hmac_sha256(std::string_view key, std::string_view bytes);

bool equal_in_constant_time(std::string_view a, std::string_view b);

std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view text);  // Lower case only.

// The standard alphabet, padded, on one line.
std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

}  // namespace airlock
