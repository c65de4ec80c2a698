// `backup`, `restore` and `rotate-key`; see docs/backup.md. All fork, so call them before any thread exists.
#pragma once

#include "cli/host/host_commands.h"

namespace airlock::cli::maintenance {

struct BackupOptions {
  bool includes_keys = false;
};

struct RestoreOptions {
  bool without_key = false;
  bool trusts_programs = false;
  bool only_checks = false;
};

// In both, the file "-" is the standard stream. The status is 3 if the archive is whole but lacks a disk.
Result<int> back_up(const HostOptions& host, const Path& file, const BackupOptions& options,
                    std::string_view version);
Result<> restore(const HostOptions& host, const Path& file, const RestoreOptions& options);

Result<> rotate_key(const HostOptions& host, const std::optional<Path>& new_key_file);

}  // namespace airlock::cli::maintenance
