// The files of one sandbox as `cp` needs them, and its two directions.
#pragma once

#include <sys/types.h>

#include "cli/client/api_client.h"

namespace airlock::cli {

inline constexpr std::string_view kStandardStream = "-";

// All of it is the guest's claim.
struct GuestEntry {
  std::string path;
  std::string name;
  std::string type;  // "file", "directory", "symlink" or "other".
  mode_t mode = 0;
  std::string link_text;
};

class GuestFiles {
 public:
  GuestFiles(ApiClient& api, std::string_view sandbox_id, std::optional<std::string> user);

  ApiClient& api() const { return api_; }

  Task<Result<GuestEntry>> stat(std::string path);  // Follows links.
  Task<Result<std::vector<GuestEntry>>> list(std::string path);
  Task<Result<>> make_directory(std::string path);
  Task<Result<http::Client>> read(std::string path);
  Task<Result<>> write(std::string path, std::optional<mode_t> mode, std::optional<uint64_t> length,
                       http::Client::Source source);

  // For what the file routes cannot do. Fails with the command's own words unless it exits with 0.
  Task<Result<>> run(Words command);

 private:
  Task<Result<json::value>> call(std::string_view verb, std::string path);
  std::string raw_target(std::vector<http::Field> query) const;

  ApiClient& api_;
  std::string sandbox_path_;
  std::optional<std::string> user_;
};

// The last name in `path`, or empty if it ends in none (".", "..", "/", "~"): then only the contents are
// copied.
std::string name_to_copy(std::string_view path);

Task<Result<>> download(GuestFiles& guest, std::string from, Path to);
Task<Result<>> upload(GuestFiles& guest, Path from, std::string to);

}  // namespace airlock::cli
