// The part of a data directory that tells clients on this machine where its server is.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "base/files.h"

namespace airlock::cli {

inline constexpr std::string_view kDefaultUrl = "http://127.0.0.1:8080";

// If the server's URL is https, the first of these that exists is what its clients here can trust.
inline constexpr const char* kCertificateFile = "certificate.pem";  // The operator's, without its chain.
inline constexpr const char* kLocalCaFile = "ca.pem";

// For root, about what it is asked to trust. The user who ran sudo is not another.
bool is_another_users(const struct stat& status);
bool others_can_write(const struct stat& status);

// $AIRLOCK_DATA_DIR, or else the configuration file's if that can be read, or else /var/lib/airlock.
Path default_data_dir();

// The command that a person types to start a server on `data_dir`.
std::string serve_command(const Path& data_dir);

// As root: makes the directory, and gives its real path. One that anybody but root and the invoking user can
// write to, or put another in the place of, is refused.
Result<Path> make_data_dir(const Path& data_dir);

// The first API key. The error says what to do if there is none yet, or if it is another user's.
Result<std::string> read_api_key(const Path& data_dir);

// As root: the key, made if there is none, in a file that only the invoking user (under sudo too) can read.
Result<std::string> ensure_api_key(const Path& data_dir);

struct ServerAddress {
  std::string url;       // Where a server last listened, or else kDefaultUrl.
  bool running = false;  // If not, anybody may own that port now: do not send it the key.
  std::optional<std::string> public_url{};
};
ServerAddress find_server(const Path& data_dir);

// As root: records the URLs. The server counts as running while the descriptor is open.
Result<Fd> announce_server(const Path& data_dir, std::string_view url, std::string_view public_url);

}  // namespace airlock::cli
