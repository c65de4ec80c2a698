// The commands that are clients of the /v1 API. Each makes its own event loop, and gives its exit status.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace airlock::cli {

using Words = std::vector<std::string>;

// --data-dir, which wins over the environment.
using DataDirFlag = std::optional<Path>;

// Values are as they were typed. All are checked before anything is made.
struct EnvOptions {
  Words variables;  // KEY=VALUE, or KEY to pass this process's own.
  Words files;
};

struct SandboxOptions {
  std::string template_name = "base";
  std::optional<std::string> name;
  std::optional<std::string> cpus;
  std::optional<std::string> memory;
  std::optional<std::string> disk;
  Words labels;
  Words allow;
  EnvOptions env;
};

struct ProcessOptions {
  Words command;
  bool interactive = false;
  bool tty = false;
  std::optional<std::string> workdir;
  std::optional<std::string> user;
  std::optional<std::string> timeout;
  uint32_t stop_timeout_seconds = 5;
  EnvOptions env;
};

struct ListOptions {
  Words filters;
  bool quiet = false;
  bool as_json = false;
};

struct RemoveOptions {
  Words sandboxes;
  Words filters;
  bool force = false;
};

struct CopyOptions {
  std::string from;
  std::string to;
  std::optional<std::string> user;
};

Result<int> run(const DataDirFlag& data_dir, const SandboxOptions& sandbox, const ProcessOptions& process);
Result<int> exec(const DataDirFlag& data_dir, const std::string& sandbox, const ProcessOptions& process);
Result<int> create(const DataDirFlag& data_dir, const SandboxOptions& sandbox, bool as_json);
Result<int> list(const DataDirFlag& data_dir, const ListOptions& options);
Result<int> inspect(const DataDirFlag& data_dir, const std::string& sandbox, bool as_json);
Result<int> remove(const DataDirFlag& data_dir, const RemoveOptions& options);
Result<int> copy(const DataDirFlag& data_dir, const CopyOptions& options);
Result<int> print_env(const DataDirFlag& data_dir);

}  // namespace airlock::cli
