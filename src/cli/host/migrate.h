// `airlock migrate`; see docs/postgresql.md. It forks, so call it before any thread exists.
#pragma once

#include <optional>
#include <string>

#include "base/files.h"

namespace airlock::cli {

struct MigrateOptions {
  std::string database;
  std::string bucket;
  std::optional<std::string> s3_endpoint;
  std::optional<std::string> s3_region;
  std::optional<Path> master_key;
};

Result<> migrate(const Path& data_dir, const MigrateOptions& options);

}  // namespace airlock::cli
