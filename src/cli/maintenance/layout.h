// What a backup may hold, and in which order. docs/backup.md gives the format.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/result.h"
#include "base/units.h"

namespace airlock::cli::maintenance {

inline constexpr const char* kLabelEntry = "airlock-backup";  // The first.
inline constexpr const char* kStateEntry = "state/";  // After all that is root's, and before the rest.
inline constexpr const char* kEndEntry = "end";       // The last. It has a line for each thing lacking.

inline constexpr uint64_t kMostLabelBytes = 4 * kKiB;
inline constexpr uint64_t kMostEndBytes = 16 * kMiB;

// What a name in the data directory stands for. An archive's own owners and modes count for nothing.
struct Place {
  enum class Kind {
    kKey,
    kImage,
    kProgram,
    kState,
    kDisk,    // In state/ too, and the only kind that changes in place.
    kRecipe,  // In state/ too: a symbolic link to the digest of a base.
  };

  Kind kind = Kind::kState;
  mode_t mode = 0600;
  uint64_t most_bytes = 1024 * kGiB;

  bool is_in_state() const { return kind >= Kind::kState; }
};

// Nothing for a file that no backup holds.
std::optional<Place> place_of(std::string_view name);

bool is_digest(std::string_view text);

struct Label {
  std::string version;  // Of the Airlock that made it.
  size_t schema = 0;
  std::string made_at;
  std::string key_fingerprint;
  bool key_was_in_data_dir = false;
  bool includes_keys = false;

  bool operator==(const Label&) const = default;
};

std::string to_text(const Label& label);

// kUnsupported, with its version, for one that a newer Airlock made and this one cannot use.
Result<Label> parse_label(std::string_view text);

}  // namespace airlock::cli::maintenance
