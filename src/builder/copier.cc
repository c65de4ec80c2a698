#include "builder/copier.h"

#include <sys/stat.h>
#include <unistd.h>

namespace airlock::builder {

Result<> Copier::copy(const Tree& from, const std::string& source, const std::string& destination) {
  return from.walk(source, [&](const Entry& entry) -> Result<bool> {
    const std::string below = normal(std::string_view{entry.path}.substr(source.size()));
    TRY(copy_entry(from, entry, join(destination, below), below.empty()));
    return true;
  });
}

Result<> Copier::copy_entry(const Tree& from, Entry entry, const std::string& destination, bool is_top) {
  TRY(std::string path, placer_.prepare(destination));
  const mode_t present = tree_.type_of(path);
  if (entry.is_directory() && present != 0) {
    TRY(path, placer_.make_directories(path));
    if (is_top || present == S_IFLNK) return {};
  } else if (present == S_IFDIR) {
    return fail(Code::kInvalid, "/{} is a directory, which a file cannot replace", destination);
  }
  entry.owner = options_.owner.value_or(entry.owner);
  if (options_.mode) entry.mode = (entry.mode & S_IFMT) | *options_.mode;
  // A context has no times. Dated 1970, a changed file would look old to make, Python and web caches.
  if (entry.modified.tv_sec == 0) entry.modified.tv_nsec = UTIME_NOW;
  return placer_.put(path, entry,
                     [&](const std::string& file) { return copy_content(from.at(entry.path), file); });
}

Result<> Copier::copy_content(const std::string& source, const std::string& file) {
  if (options_.takes_files && taken_.insert(source).second && ::link(source.c_str(), file.c_str()) == 0)
    return {};
  return copy_sparse(source, file, 0600);
}

}  // namespace airlock::builder
