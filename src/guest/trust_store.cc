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

// Where Red Hat, SUSE and LibreSSL keep theirs.
constexpr std::array kOtherBundles{"/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                   "/etc/ssl/cert.pem"};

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

TrustStore::TrustStore(Path top, const Environment& variables) : top_{std::move(top)} {
  for (const char* const file : {kTrustBundle, kEgressRootFile}) std::ignore = open_to_write(file);
  std::ignore = keep_variables_under_sudo(path(kSudoSettings));

  bundles_.push_back({.file = kTrustBundle});
  for (const char* const file : kOtherBundles) include(file);
  // The variables name our bundle, so it must not have fewer roots than the image's own.
  if (std::error_code error; bundles_.size() > 1 && is_empty(path(kTrustBundle), error)) {
    copy_file(path(bundles_[1].file), path(kTrustBundle), std::filesystem::copy_options::overwrite_existing,
              error);
  }
  for (const auto& [name, ours] : kTrustVariables) {
    const auto theirs = variables.find(name);
    if (theirs != variables.end() && theirs->second != kEgressRootFile) include(theirs->second);
  }

  const std::string entry = read_file(path(kEgressRootFile)).value_or("");
  key_id_ = key_id_in(entry);
  for (Bundle& bundle : bundles_) {
    const std::string content = read_file(path(bundle.file)).value_or("");
    bundle.has_a_root = content.contains(kHeading);
    if (!content.contains(entry)) key_id_.clear();
  }
}

// Unless it is missing, or is another name of one that is there.
void TrustStore::include(const Path& file) {
  std::error_code error;
  const auto is_same = [&](const Bundle& other) { return equivalent(path(file), path(other.file), error); };
  if (is_regular_file(path(file), error) && open_to_write(file) && std::ranges::none_of(bundles_, is_same)) {
    bundles_.push_back({.file = file});
  }
}

// That is also what copies a file from its layer to the disk.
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

  for (Bundle& bundle : bundles_) {
    TRY(add_to(bundle, entry));
    bundle.has_a_root = true;
  }
  key_id_ = key_id;
  return {};
}

Result<> TrustStore::add_to(const Bundle& bundle, const std::string& entry) const {
  if (bundle.has_a_root) {
    std::error_code error;
    const Path target = canonical(path(bundle.file), error);  // Other names may lead there too.
    TRY(const std::string content, read_file(target));
    return replace_file(target, without_egress_roots(content) + '\n' + entry, 0644);
  }
  TRY(const Fd file, open_to_write(bundle.file));
  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  auto written = write_all(file, '\n' + entry);  // The last line may have no end.
  // For half a certificate, some programs refuse the whole bundle.
  if (!written && ::ftruncate(file.get(), size) < 0) return errno_error("truncate the bundle");
  return written;
}

}  // namespace airlock::guest
