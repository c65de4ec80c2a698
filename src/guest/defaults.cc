#include "guest/defaults.h"

#include "base/files.h"

namespace airlock::guest {
namespace {

// In memory: a disk would take them along to where they no longer hold.
constexpr const char* kDefaultsFile = "/dev/.defaults";

constexpr const char* kPathScript = "/etc/profile.d/00-airlock-path.sh";

}  // namespace

Result<> install_defaults(std::string_view text) {
  if (text.empty()) return {};
  TRY(const RunDefaults defaults, parse_run_defaults(text));
  // These two may fail, as on a full disk, or in an image without such a shell.
  if (!defaults.cwd.empty()) std::ignore = make_directories(defaults.cwd);
  if (defaults.env.contains("PATH") && !file_exists(kPathScript)) {
    std::ignore =
        replace_file(kPathScript, fmt::format("PATH=${{{0}:-$PATH}}\nunset {0}\n", kPathKeeper), 0644);
  }
  return replace_file(kDefaultsFile, text, 0600);
}

RunDefaults load_defaults() {
  const auto text = read_file(kDefaultsFile);
  return text ? parse_run_defaults(*text).value_or(RunDefaults{}) : RunDefaults{};
}

}  // namespace airlock::guest
