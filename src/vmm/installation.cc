#include "vmm/installation.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <charconv>

#include "base/crypto.h"

namespace airlock::vmm {

Result<launcher::Build> install_files(const Path& parent, launcher::Build::Program program,
                                      const std::map<std::string, Path>& files) {
  std::string listing;
  for (const auto& [new_name, source] : files) {
    struct stat status{};
    if (::stat(source.c_str(), &status) < 0) return errno_error("examine {}", source.native());
    listing += fmt::format("{} {} {}\n", new_name, status.st_size, status.st_mtim.tv_sec);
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
