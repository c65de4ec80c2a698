// The client commands for running Airlock for a team: tenants, keys, the audit log, events and usage.
#pragma once

#include "cli/client/commands.h"

namespace airlock::cli {

// Each is as it was typed, and may be "none".
struct QuotaOptions {
  std::optional<std::string> sandboxes;
  std::optional<std::string> cpus;
  std::optional<std::string> memory;
  std::optional<std::string> disk;
  std::optional<std::string> stored;
  std::optional<std::string> rate;
};

struct KeyOptions {
  std::optional<std::string> tenant;
  std::optional<std::string> role;
  std::optional<std::string> expires;
};

struct AuditOptions {
  std::optional<std::string> tenant;
  std::optional<std::string> key;
  uint32_t count = 100;
  bool as_json = false;
};

struct EventOptions {
  std::optional<std::string> sandbox;
  std::optional<std::string> after;
  bool follow = false;
  bool as_json = false;
};

struct UsageOptions {
  std::string sandbox;
  uint32_t count = 12;
  bool as_json = false;
};

Result<int> manage_tenants(const DataDirFlag& data_dir, const VerbOptions& options,
                           const QuotaOptions& quotas);
Result<int> manage_keys(const DataDirFlag& data_dir, const VerbOptions& options, const KeyOptions& key);
Result<int> show_caller(const DataDirFlag& data_dir, bool as_json);
Result<int> show_audit_log(const DataDirFlag& data_dir, const AuditOptions& options);
Result<int> show_events(const DataDirFlag& data_dir, const EventOptions& options);
Result<int> show_usage(const DataDirFlag& data_dir, const UsageOptions& options);

}  // namespace airlock::cli
