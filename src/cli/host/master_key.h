// The key under which the tenants' snapshot keys are stored. Only root reads its file.
#pragma once

#include <optional>
#include <string>

#include "base/files.h"

namespace airlock::cli {

inline constexpr const char* kMasterKeyFile = "master-key";

std::string random_master_key();

// What its file holds.
std::string master_key_text(std::string_view key);

// 64 hex digits that tell one key from another, and give nothing away. They are stored, so they never change.
std::string fingerprint_of(std::string_view key);

// 32 bytes, in hex or in base64, with any white space around them.
Result<std::string> parse_master_key(std::string_view text);

// From `chosen`, or else from the data directory. kNotFound if it has none.
Result<std::string> read_master_key(const Path& data_dir, const std::optional<Path>& chosen);

// The same, but makes a key for a data directory that has neither one nor any snapshot.
Result<std::string> ensure_master_key(const Path& data_dir, const std::optional<Path>& chosen);

}  // namespace airlock::cli
