#include "cli/host/master_key.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/text.h"
#include "model/egress/ascii.h"
#include "snapshot/store.h"

namespace airlock::cli {
namespace {

bool has_snapshots(const Path& data_dir) {
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry{data_dir / "state/snapshots", error}, end;
       !error && entry != end; entry.increment(error)) {
    if (entry->is_regular_file(error)) return true;
  }
  return false;
}

}  // namespace

std::string random_master_key() { return random_bytes(snapshot::kMasterKeyBytes); }

std::string master_key_text(std::string_view key) { return to_hex(key) + '\n'; }

// Other uses of the master key have other labels.
std::string fingerprint_of(std::string_view key) { return hmac_sha256(key, "fingerprint:"); }

Result<std::string> parse_master_key(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text = trim(text);
  for (const auto& key : {from_hex(egress::lowered(text)), from_base64(text)}) {
    if (key && key->size() == snapshot::kMasterKeyBytes) return *key;
  }
  return fail(Code::kInvalid,
              "it must be UTF-8 text with 32 bytes in hex or base64, as from: openssl rand -hex 32");
}

Result<std::string> read_master_key(const Path& data_dir, const std::optional<Path>& chosen) {
  const Path file = chosen.value_or(data_dir / kMasterKeyFile);
  // The usual message would put the key in a log.
  if (!file_exists(file) && parse_master_key(file.native()))
    return fail(Code::kInvalid, "master-key names a file that holds the key, and is not the key itself");
  const auto text = read_file(file, kKiB);
  auto key = text ? parse_master_key(*text) : text;
  if (!key) return while_doing("read the master key in " + file.native(), key.error());
  return key;
}

Result<std::string> ensure_master_key(const Path& data_dir, const std::optional<Path>& chosen) {
  if (!chosen && !file_exists(data_dir / kMasterKeyFile)) {
    if (has_snapshots(data_dir)) {
      return fail(
          Code::kNotFound,
          "{} is missing, and snapshots need it; put it back, pass --master-key FILE, or give them up by "
          "removing state/snapshots",
          (data_dir / kMasterKeyFile).native());
    }
    TRY(replace_file(data_dir / kMasterKeyFile, master_key_text(random_master_key()), 0600));
  }
  return read_master_key(data_dir, chosen);
}

}  // namespace airlock::cli
