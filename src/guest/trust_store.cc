#include "guest/trust_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "wire/limits.h"

namespace airlock::guest {
namespace {

// An entry is a line with this and the key's id, and then the certificate. Guests' disks keep them.
constexpr std::string_view kHeading = "# Airlock egress root ";
constexpr std::string_view kEnding = "-----END CERTIFICATE-----\n";

constexpr const char* kSudoSettings = "/etc/sudoers.d/airlock-egress";

std::string key_id_in(std::string_view entry) {
  if (!entry.starts_with(kHeading) || !entry.ends_with(kEnding)) return "";
  entry.remove_prefix(kHeading.size());
  return std::string{entry.substr(0, entry.find('\n'))};
}

bool is_key_id(std::string_view text) {
  return !text.empty() && text.size() <= wire::kMaxIdSize &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isalnum(c) != 0; });
}

// sudo would drop the variables. Its directory is not made: an image without it has no sudo.
Result<> keep_variables_under_sudo(const Path& file) {
  if (file_exists(file)) return {};
  std::string settings = "Defaults env_keep += \"";
  for (const auto& [name, value] : kTrustVariables) settings.append(name).push_back(' ');
  settings.back() = '"';
  return replace_file(file, settings + '\n', 0440);
}

}  // namespace

std::string without_egress_roots(std::string_view bundle) {
  std::string rest;
  for (size_t at = bundle.find(kHeading); at != std::string_view::npos; at = bundle.find(kHeading)) {
    rest += bundle.substr(0, at);
    const size_t end = bundle.find(kEnding, at);
    bundle.remove_prefix(end == std::string_view::npos ? bundle.size() : end + kEnding.size());
  }
  return rest.append(bundle);
}

TrustStore::TrustStore(Path top) : top_{std::move(top)} {
  // To open the bundle for writing is what copies it from the layer to the disk.
  for (const char* const file : {kTrustBundle, kEgressRootFile}) std::ignore = open_to_write(file);
  std::ignore = keep_variables_under_sudo(path(kSudoSettings));

  const std::string bundle = read_file(path(kTrustBundle)).value_or("");
  const std::string entry = read_file(path(kEgressRootFile)).value_or("");
  bundle_has_one_ = bundle.contains(kHeading);
  if (bundle.contains(entry)) key_id_ = key_id_in(entry);
}

Result<Fd> TrustStore::open_to_write(const Path& absolute) const {
  const auto open = [&] { return open_file(path(absolute), O_WRONLY | O_CREAT | O_NONBLOCK, 0644); };
  if (auto file = open(); file || file.error().code != Code::kNotFound) return file;
  TRY(make_directories(path(absolute).parent_path()));
  return open();
}

Result<> TrustStore::add(std::string_view key_id, std::string_view pem) {
  if (!is_key_id(key_id) || !pem.ends_with(kEnding)) return fail(Code::kInvalid, "that is not a root");
  const std::lock_guard lock{mutex_};
  if (key_id == key_id_) return {};
  key_id_.clear();

  // Truncated last: ext4 flushes a file that was emptied and then written.
  const std::string entry = fmt::format("{}{}\n{}", kHeading, key_id, pem);
  TRY(const Fd file, open_to_write(kEgressRootFile));
  TRY(write_all(file, entry));
  if (::ftruncate(file.get(), static_cast<off_t>(entry.size())) < 0)
    return errno_error("truncate the root's file");

  TRY(add_to_bundle(entry));
  bundle_has_one_ = true;
  key_id_ = key_id;
  return {};
}

Result<> TrustStore::add_to_bundle(const std::string& entry) const {
  if (bundle_has_one_) {
    TRY(const std::string bundle, read_file(path(kTrustBundle)));
    return replace_file(path(kTrustBundle), without_egress_roots(bundle) + '\n' + entry, 0644);
  }
  TRY(const Fd bundle, open_to_write(kTrustBundle));
  const off_t size = ::lseek(bundle.get(), 0, SEEK_END);
  auto written = write_all(bundle, '\n' + entry);  // The last line may have no end.
  // For half a certificate, some programs refuse the whole bundle.
  if (!written && ::ftruncate(bundle.get(), size) < 0) return errno_error("truncate the bundle");
  return written;
}

}  // namespace airlock::guest
