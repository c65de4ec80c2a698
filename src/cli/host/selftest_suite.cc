// Compiled again after each commit, so it holds nothing else.
#include "cli/host/selftest_suite.h"

#include <fcntl.h>

#include <array>

namespace airlock::cli {
namespace {

struct SuiteFile {
  std::string_view name;
  std::string_view content;
};

#include "cli/selftest_suite.inc"

}  // namespace

std::string_view source_commit() { return kCommit; }

Result<> unpack_suite(const Path& folder) {
  for (const SuiteFile& file : kSuite) {
    const Path path = folder / "containment" / file.name;
    TRY(make_directories(path.parent_path()));
    TRY(const Fd made, open_file(path, O_WRONLY | O_CREAT | O_EXCL));
    TRY(write_all(made, file.content));
  }
  return {};
}

}  // namespace airlock::cli
