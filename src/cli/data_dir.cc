#include "cli/data_dir.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/crypto.h"
#include "base/text.h"
#include "cli/config_file.h"
#include "cli/console.h"

namespace airlock::cli {
namespace {

constexpr const char* kSystemDataDir = "/var/lib/airlock";
constexpr const char* kKeyFile = "api-key";
constexpr const char* kUrlFile = "url";
constexpr const char* kPublicUrlFile = "public-url";

// The number in a variable that sudo sets, or root's.
uid_t sudo_id(const char* variable) {
  const char* const text = std::getenv(variable);
  return text == nullptr ? 0 : parse_number<uid_t>(text).value_or(0);
}

}  // namespace

bool others_can_write(const struct stat& status) {
  const bool own_group = status.st_gid == 0 || status.st_gid == status.st_uid;
  return (status.st_mode & S_IWOTH) != 0 || ((status.st_mode & S_IWGRP) != 0 && !own_group);
}

bool is_another_users(const struct stat& status) {
  return status.st_uid != 0 && status.st_uid != sudo_id("SUDO_UID");
}

Path default_data_dir() {
  const char* const chosen = std::getenv("AIRLOCK_DATA_DIR");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  const ConfigFile file = read_config_file(std::nullopt).value_or(ConfigFile{});
  const auto found = std::ranges::find(file.entries, "data-dir", &ConfigEntry::key);
  if (found == file.entries.end() || found->values.size() != 1) return kSystemDataDir;
  return file.resolve(found->values[0]);
}

std::string serve_command(const Path& data_dir) {
  if (data_dir == kSystemDataDir) return "sudo airlock serve";
  return fmt::format("sudo airlock serve --data-dir {}", printable(data_dir.native()));
}

Result<Path> make_data_dir(const Path& data_dir) {
  TRY(make_directories(data_dir));
  std::error_code error;
  Path real = std::filesystem::canonical(data_dir, error);
  if (error || !is_directory(real)) return fail(Code::kInvalid, "{} is not a directory", data_dir.native());

  Path above;
  for (const Path& part : real) {
    struct stat status{};
    above /= part;
    if (::lstat(above.c_str(), &status) < 0) return errno_error("examine {}", above.native());
    const bool like_tmp = (status.st_mode & S_ISVTX) != 0 && above != real;
    if (is_another_users(status) || (others_can_write(status) && !like_tmp)) {
      return fail(Code::kForbidden, "other users can write to {}; choose a --data-dir that is not in it",
                  above.native());
    }
  }
  return real;
}

Result<std::string> read_api_key(const Path& data_dir) {
  const Path file = data_dir / kKeyFile;
  const auto content = read_file(file, kKiB);
  if (content) return std::string{trim(*content)};
  if (content.error().code == Code::kNotFound) {
    return fail(Code::kNotFound, "{} has no API key yet; run: {}", data_dir.native(),
                serve_command(data_dir));
  }
  if (content.error().code == Code::kForbidden) {
    return fail(Code::kForbidden, "the API key in {} is another user's; use sudo, or set AIRLOCK_API_KEY",
                file.native());
  }
  return content;
}

Result<std::string> ensure_api_key(const Path& data_dir) {
  const Path file = data_dir / kKeyFile;
  if (file_exists(file)) return read_api_key(data_dir);
  std::string key = "alk_" + to_hex(random_bytes(32));
  const Path draft = data_dir / "api-key.draft";
  TRY(replace_file(draft, key + '\n', 0600));
  if (::lchown(draft.c_str(), sudo_id("SUDO_UID"), sudo_id("SUDO_GID")) < 0) {
    return errno_error("give away {}", file.native());
  }
  TRY(rename_durably(draft, file));
  return key;
}

ServerAddress find_server(const Path& data_dir) {
  ServerAddress address{.url = std::string{kDefaultUrl}};
  const auto file = open_file(data_dir / kUrlFile, O_RDONLY);
  if (!file) return address;
  std::string url(kKiB, '\0');
  url.resize(read_some(*file, url).value_or(0));
  if (!trim(url).empty()) address.url = trim(url);
  // Only a writer can hold this lock, so only root can pass for a server.
  struct flock lock{.l_type = F_RDLCK};
  address.running = ::fcntl(file->get(), F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK;
  if (const auto text = read_file(data_dir / kPublicUrlFile, kKiB)) address.public_url = trim(*text);
  return address;
}

Result<Fd> announce_server(const Path& data_dir, std::string_view url, std::string_view public_url) {
  TRY(replace_file(data_dir / kPublicUrlFile, fmt::format("{}\n", public_url), 0644));
  // Locked before anybody else can open it, or a reader's lock could keep the server from starting.
  const Path path = data_dir / kUrlFile;
  TRY(replace_file(path, fmt::format("{}\n", url), 0600));
  TRY(Fd file, open_file(path, O_WRONLY | O_NOFOLLOW));
  struct flock lock{.l_type = F_WRLCK};
  if (::fcntl(file.get(), F_OFD_SETLK, &lock) < 0 || ::fchmod(file.get(), 0644) < 0) {
    return errno_error("announce the server in {}", path.native());
  }
  return file;
}

}  // namespace airlock::cli
