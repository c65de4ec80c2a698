#include "vmm/installation.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/crypto.h"

namespace airlock::vmm {

Result<Path> install_files(const Path& parent, std::string_view name,
                           const std::map<std::string, Path>& files) {
  std::string listing;
  for (const auto& [new_name, source] : files) {
    struct stat status{};
    if (::stat(source.c_str(), &status) < 0) return errno_error("examine {}", source.native());
    listing += fmt::format("{} {} {}\n", new_name, status.st_size, status.st_mtim.tv_sec);
  }
  const std::string prefix = fmt::format("{}-", name);
  Path directory = parent / (prefix + sha256(listing).substr(0, 16));
  if (file_exists(directory)) return directory;

  TRY(make_directory(parent, 0755));
  TRY(const auto others, list_directory(parent));
  for (const std::string& other : others) {
    if (other.starts_with(prefix)) TRY(remove_tree(parent / other));
  }
  const Path draft = parent / (prefix + "draft");
  TRY(make_directory(draft, 0755));
  for (const auto& [new_name, source] : files) {
    TRY(copy_sparse(source, draft / new_name, 0555));
    TRY(sync_path(draft / new_name));
  }
  TRY(sync_path(draft));
  TRY(rename_durably(draft, directory));
  return directory;
}

}  // namespace airlock::vmm
