#include "cli/maintenance/survey.h"

#include "control/resealing.h"
#include "snapshot/rewrap.h"
#include "store/maintenance.h"

namespace airlock::cli::maintenance {

Result<Survey> survey(const Path& state, const std::string& master_key) {
  if (!file_exists(state / kDatabaseFile))
    return fail(Code::kNotFound, "the data directory has no database: no server has run on it");
  Survey found;
  TRY(store::Database db, store::Database::open(state / kDatabaseFile));
  TRY(found.schema, store::schema_of(db));
  TRY(auto outcomes, control::try_sealed(db, master_key));
  TRY(auto keys, snapshot::try_keys(state / "snapshots", master_key));
  outcomes.merge(keys);
  for (const auto& [what, opens] : outcomes) {
    if (!opens) {
      found.damage.push_back(fmt::format("{}: {}", what, opens.error().message));
    } else if (*opens) {
      ++found.opened;
    } else {
      found.foreign.push_back(what);
    }
  }
  if (found.opened > 0 || found.foreign.empty()) return found;
  return fail(Code::kInvalid, "wrong master key: it does not open {}, nor anything else; see --master-key",
              found.foreign.front());
}

Result<> check_room(const Path& directory, uint64_t bytes) {
  std::error_code error;
  const uint64_t free = std::filesystem::space(directory, error).available;
  if (error) return system_failure(error.value(), "measure the disk");
  if (free >= bytes) return {};
  return fail(Code::kNoSpace, "the disk has {} MiB free, and this needs {}", free / kMiB, bytes / kMiB + 1);
}

}  // namespace airlock::cli::maintenance
