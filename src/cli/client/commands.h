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

struct PolicyOptions {
  bool empty() const { return !file && allow.empty() && deny.empty() && secrets.empty(); }

  std::optional<std::string> file;  // The rest add to it.
  Words allow;
  Words deny;
  Words secrets;
};

// What a new sandbox and a fork's children can both be given.
struct SettingsOptions {
  std::optional<std::string> name;
  Words labels;
  EnvOptions env;
  PolicyOptions policy;
  std::optional<std::string> idle_timeout;
  std::optional<std::string> idle_action;
  std::optional<std::string> max_lifetime;
  std::optional<std::string> checkpoint_every;
  std::optional<std::string> checkpoint_keep;
};

struct ResourceOptions {
  std::optional<std::string> cpus;
  std::optional<std::string> memory;
  std::optional<std::string> disk;
};

// For a registry. The password is never an argument, since others can see those.
struct LoginOptions {
  std::optional<std::string> user;
  bool password_on_input = false;
};

struct SandboxOptions {
  std::optional<std::string> template_name;
  std::optional<std::string> image;
  bool pull = false;
  LoginOptions login;
  std::optional<std::string> snapshot;
  bool disk_only = false;
  ResourceOptions resources;
  SettingsOptions settings;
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

// For a command that does one thing to each of several sandboxes.
struct ActOptions {
  Words sandboxes;
  Words filters;
  bool force = false;
  bool as_json = false;
};

struct CheckpointOptions {
  std::string sandbox;
  std::optional<std::string> label;
  bool as_json = false;
};

struct RollbackOptions {
  std::string sandbox;
  std::string snapshot;
  bool disk_only = false;
};

struct ForkOptions {
  std::string sandbox;
  int64_t count = 1;
  SettingsOptions children;
  bool as_json = false;
};

// For `snapshot` and `secret`, whose first operand says what to do.
struct VerbOptions {
  std::string verb;
  Words operands;
  bool quiet = false;
  bool as_json = false;
};

struct EgressCommand {
  std::string verb;
  std::optional<std::string> sandbox;
  PolicyOptions policy;
  bool none = false;
  bool follow = false;
  bool refused_only = false;
  bool as_json = false;
};

struct BuildOptions {
  Words tags;  // NAME[:TAG]

  std::optional<std::string>
      context;  // With the next three, for a Dockerfile; or else one of the five after.
  std::optional<std::string> file;
  Words arguments;
  std::optional<std::string> target;

  std::optional<std::string> image;
  std::optional<std::string> archive;
  Words packages;
  std::optional<std::string> from_template;
  std::optional<std::string> from_snapshot;

  LoginOptions login;
  std::optional<std::string> registry;
  std::optional<std::string> start;
  std::optional<std::string> ready;
  PolicyOptions policy;
  ResourceOptions resources;
  bool no_cache = false;
  bool pull = false;
  bool as_json = false;
};

struct TemplateCommand : VerbOptions {
  bool follow = false;
};

struct CopyOptions {
  std::string from;
  std::string to;
  std::optional<std::string> user;
};

struct ForwardOptions {
  std::string sandbox;
  Words ports;  // [LOCAL:]PORT
  std::string address = "127.0.0.1";
};

struct McpOptions {
  SandboxOptions sandbox;           // For each that the agent creates.
  std::optional<std::string> lent;  // One that exists, to be its first.
  uint32_t most_sandboxes = 8;
  bool keep = false;
  std::string version;
};

Result<int> run(const DataDirFlag& data_dir, const SandboxOptions& sandbox, const ProcessOptions& process);
Result<int> exec(const DataDirFlag& data_dir, const std::string& sandbox, const ProcessOptions& process);
Result<int> create(const DataDirFlag& data_dir, const SandboxOptions& sandbox, bool as_json);
Result<int> list(const DataDirFlag& data_dir, const ListOptions& options);
Result<int> inspect(const DataDirFlag& data_dir, const std::string& sandbox, bool as_json);
Result<int> copy(const DataDirFlag& data_dir, const CopyOptions& options);
Result<int> forward_ports(const DataDirFlag& data_dir, const ForwardOptions& options);
Result<int> print_env(const DataDirFlag& data_dir);
Result<int> serve_mcp(const DataDirFlag& data_dir, const McpOptions& options);

// `verb` is "rm", or the name of an action in the API.
Result<int> act(const DataDirFlag& data_dir, const std::string& verb, const ActOptions& options);

Result<int> checkpoint(const DataDirFlag& data_dir, const CheckpointOptions& options);
Result<int> roll_back(const DataDirFlag& data_dir, const RollbackOptions& options);
Result<int> fork_sandbox(const DataDirFlag& data_dir, const ForkOptions& options);
Result<int> manage_snapshots(const DataDirFlag& data_dir, const VerbOptions& options);
Result<int> manage_secrets(const DataDirFlag& data_dir, const VerbOptions& options);
Result<int> manage_egress(const DataDirFlag& data_dir, const EgressCommand& options);
Result<int> build_template(const DataDirFlag& data_dir, const BuildOptions& options);
Result<int> manage_templates(const DataDirFlag& data_dir, const TemplateCommand& options);

}  // namespace airlock::cli
