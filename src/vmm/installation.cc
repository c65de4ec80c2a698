#include "vmm/installation.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <charconv>

#include "base/crypto.h"

namespace airlock::vmm {
namespace {

// What tells a file from its other versions, and must be the same on each machine that has this one. QEMU is
// too large to hash at every start, but comes in packages, which keep their files' dates. Firecracker is
// fetched or copied, and so dated anew on each machine.
Result<std::string> mark_of(launcher::Build::Program program, const Path& file) {
  if (program == launcher::Build::Program::kFirecracker) return sha256_of_file(file);
  struct stat status{};
  if (::stat(file.c_str(), &status) < 0) return errno_error("examine {}", file.native());
  return fmt::format("{} {}", status.st_size, status.st_mtim.tv_sec);
}

}  // namespace

Result<launcher::Build> install_files(const Path& parent, launcher::Build::Program program,
                                      const std::map<std::string, Path>& files) {
  std::string listing;
  for (const auto& [new_name, source] : files) {
    TRY(const std::string mark, mark_of(program, source));
    listing += fmt::format("{} {}\n", new_name, mark);
  }
  const std::string digest = sha256(listing);
  launcher::Build build{.program = program};
  std::from_chars(digest.data(), digest.data() + 2 * sizeof build.number, build.number, 16);
  const Path directory = parent / build.name();
  if (file_exists(directory)) return build;

  TRY(make_directory(parent, 0755));
  const Path draft = parent / "draft";
  TRY(remove_tree(draft));
  TRY(make_directory(draft, 0755));
  for (const auto& [new_name, source] : files) {
    TRY(copy_sparse(source, draft / new_name, 0555));
    TRY(sync_path(draft / new_name));
  }
  TRY(sync_path(draft));
  TRY(rename_durably(draft, directory));
  return build;
}

}  // namespace airlock::vmm
