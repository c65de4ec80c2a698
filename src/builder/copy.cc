#include "builder/copy.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "builder/accounts.h"
#include "builder/copier.h"
#include "builder/pattern.h"
#include "builder/tar.h"
#include "builder/unpack.h"

namespace airlock::builder {
namespace {

// In the root file system itself, so that no file has to be written twice.
constexpr std::string_view kContext = ".airlock-context";
constexpr std::string_view kAdded = ".airlock-added";

// By its content, whatever it is called.
bool is_archive(const Tree& tree, const std::string& path) {
  auto file = tree.open(path);
  if (!file) return false;
  const Input packed = input_from(*std::move(file));
  const Input plain = decompressed(packed);
  const auto first = TarReader{plain}.next();
  return first && *first;
}

Result<> add_archive(const Tree& root, Fd archive, const std::string& destination, Copier::Options options) {
  TRY(const Scratch contents, Scratch::make(root.at(kAdded)));
  TRY(unpack(input_from(std::move(archive)), contents.tree(), Dialect::kPlain));
  if (options.owner == Owner{}) options.owner.reset();
  Copier copier{root, options};
  TRY(copier.copy(contents.tree(), "", destination));
  return copier.finish();
}

bool names_a_directory(std::string_view destination) {
  return destination.ends_with('/') || destination.ends_with("/.") || destination.ends_with("/..");
}

}  // namespace

Result<> copy_in(const Tree& root, const CopyOrder& order, const Input& archive) {
  Copier::Options options{.mode = order.mode, .takes_files = true};
  if (!order.owner.empty()) {
    TRY(options.owner, find_owner(root, order.owner));
  }
  TRY(const std::string written, expand_home(root, order.destination, order.user));
  TRY(const std::string destination, root.resolve(written));
  const bool is_directory = names_a_directory(order.destination) || root.type_of(destination) == S_IFDIR;

  TRY(const Scratch scratch, Scratch::make(root.at(kContext)));
  const Tree context = scratch.tree();
  if (const auto unpacked = unpack(archive, context, Dialect::kPlain); !unpacked) {
    return while_doing("the files to copy", unpacked.error());
  }
  TRY(const auto matches, find_matches(context, order.sources));

  // Several files make it a directory too: there is nothing else that they could mean.
  const bool goes_inside = is_directory || matches.size() > 1;
  Copier copier{root, options};
  for (const auto& [path, real] : matches) {
    if (order.unpacks_archives && is_archive(context, real)) {
      TRY(Fd file, context.open(real));
      if (const auto added = add_archive(root, std::move(file), destination, options); !added) {
        return while_doing(path, added.error());
      }
    } else if (context.type_of(real) == S_IFDIR || !goes_inside) {
      TRY(copier.copy(context, real, destination));
    } else {
      TRY(copier.copy(context, real, join(destination, name_of(path))));
    }
  }
  return copier.finish();
}

Result<> copy_out(const Tree& root, const std::vector<std::string>& sources, const Fd& output) {
  TRY(const auto matches, find_matches(root, sources));
  TRY(TarWriter writer, TarWriter::open(output));
  for (const Match& match : matches) {
    TRY(root.walk(match.real, [&](const Entry& entry) -> Result<bool> {
      if (is_in_memory(root, entry.path)) return false;
      TRY(writer.add(root, entry, join(match.path, normal(entry.path.substr(match.real.size())))));
      return true;
    }));
  }
  return writer.finish();
}

// On an image, /run is an ordinary directory.
bool is_in_memory(const Tree& root, std::string_view path) {
  if (is_within(path, "run")) {
    struct stat top{};
    struct stat run{};
    return ::stat(root.at("").c_str(), &top) == 0 && ::lstat(root.at("run").c_str(), &run) == 0 &&
           S_ISDIR(run.st_mode) && run.st_dev != top.st_dev;
  }
  return std::ranges::any_of(std::array{"dev", "proc", "sys"},
                             [&](const char* mount) { return is_within(path, mount); });
}

Result<std::string> make_directory_for(const Tree& root, std::string_view path, std::string_view user) {
  TRY(const Owner owner, find_owner(root, user));
  TRY(const std::string directory, expand_home(root, path, user));
  TRY((Placer{root, owner}.make_directories(directory)));
  return "/" + directory;
}

}  // namespace airlock::builder
