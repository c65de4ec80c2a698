// What a session does in a sandbox: run a program, or watch a path.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"
#include "model/environment.h"

namespace airlock {

// Wide enough for any integer that a request can hold; each must be 1 to 65535.
struct PtySize {
  int64_t cols = 80;
  int64_t rows = 24;

  bool operator==(const PtySize&) const = default;
};

struct CommandSpec {
  std::vector<std::string> argv;
  std::optional<std::string> cwd;
  Environment env;  // Overrides the sandbox's.
  std::optional<std::string> user;
  std::optional<Duration> timeout;
  bool open_stdin = false;
  std::optional<PtySize> pty;

  bool operator==(const CommandSpec&) const = default;
};

struct WatchSpec {
  std::string path;
  bool recursive = false;
  std::optional<std::string> user;

  bool operator==(const WatchSpec&) const = default;
};

// An error names its field as the API does: `command`, `cwd`, `env`, `user`, `timeout`, `pty`, `path`.
Result<> validate(const CommandSpec& spec);
Result<> validate(const WatchSpec& spec);
Result<> validate(const PtySize& size, std::string_view field);

// 1 to 64; the field is `signal`.
Result<> validate_signal(int64_t number);

// 1 to 128 bytes without NUL; the field is `process_id`.
Result<> validate_process_id(std::string_view id);

}  // namespace airlock
