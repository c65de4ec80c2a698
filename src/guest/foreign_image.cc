#include "guest/foreign_image.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "guest/trust_store.h"
#include "model/links.h"

namespace airlock::guest {
namespace {

constexpr const char* kBaseLayerLink = "/dev/.base-layer";

class Furnisher {
 public:
  explicit Furnisher(Path top) : top_{std::move(top)} {}

  Path path(const Path& absolute) const { return top_ / absolute.relative_path(); }

  // Links on the way may stay, if they lead to directories of the same file system.
  void make_way(const Path& directory, mode_t mode = 0755) const {
    Path partial = top_;
    for (const Path& part : directory.relative_path()) {
      partial /= part;
      if (leads_to(partial, S_IFDIR)) continue;
      ::unlink(partial.c_str());
      std::ignore = make_directory(partial, mode);
    }
  }

  // Afterwards `file` leads to a regular file of the same file system, or is missing.
  void clear(const Path& file) const {
    make_way(file.parent_path());
    if (!leads_to(path(file), S_IFREG)) std::ignore = remove_tree(path(file));
  }

  // The same for a file that will be overwritten, which must not hit what a link leads to.
  void claim(const Path& file) const {
    clear(file);
    if (std::error_code error; is_symlink(path(file), error)) ::unlink(path(file).c_str());
  }

 private:
  // By the file system's type, since the files of one overlay need not have one device number.
  bool leads_to(const Path& place, mode_t type) const {
    struct stat status{};
    struct statfs its{};
    struct statfs ours{};
    return ::stat(place.c_str(), &status) == 0 && (status.st_mode & S_IFMT) == type &&
           ::statfs(place.c_str(), &its) == 0 && ::statfs(top_.c_str(), &ours) == 0 &&
           its.f_type == ours.f_type;
  }

  Path top_;
};

}  // namespace

void furnish_image(const Path& top) {
  const Furnisher root{top};
  root.make_way("/tmp", 01777);
  root.make_way("/run");
  for (const char* const file : {"/etc/passwd", "/etc/group", "/etc/environment", kTrustBundle})
    root.clear(file);
  for (const char* const file : {"/etc/hosts", "/etc/hostname", "/etc/resolv.conf", kEgressRootFile}) {
    root.claim(file);
  }

  const Path resolver = root.path("/etc/resolv.conf");
  const std::string wanted = fmt::format("nameserver {}\n", fmt::join(kWorkloadLink.host_address, "."));
  if (read_file(resolver) != wanted) std::ignore = replace_file(resolver, wanted, 0644);
}

// Through the agent's descriptor, and not a mount, which all that walks the tree would descend into.
Result<> load_modules_from(Fd base_layer) {
  const std::string descriptor = fmt::format("/proc/1/fd/{}", base_layer.release());
  if (::symlink(descriptor.c_str(), kBaseLayerLink) < 0) return errno_error("link the base layer");
  std::ignore = write_setting("/proc/sys/kernel/modprobe", kModuleLoader);  // A kernel may have no modules.
  return {};
}

void run_modprobe(char** arguments) {
  arguments[0] = const_cast<char*>("/sbin/modprobe");
  if (::chroot(kBaseLayerLink) == 0 && ::chdir("/") == 0) ::execv(arguments[0], arguments);
}

}  // namespace airlock::guest
