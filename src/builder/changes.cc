#include "builder/changes.h"

#include "builder/copy.h"
#include "builder/tar.h"
#include "builder/unpack.h"
#include "model/disk_layout.h"

namespace airlock::builder {
namespace {

using disk_layout::kData;

// It is a mount of its own, and so is carried whole. An image may have something else of that name.
bool has_data(const Tree& root) { return root.type_of(kData) == S_IFDIR; }

// Whether the directory of that name in the layers below has no part in it.
bool stands_alone(const Entry& upper) {
  const auto opaque = upper.attributes.find("trusted.overlay.opaque");
  return (opaque != upper.attributes.end() && opaque->second == "y") ||
         upper.attributes.contains("trusted.overlay.redirect");
}

Result<> add_whole(TarWriter& writer, const Tree& root, const std::string& path) {
  return root.walk(path, [&](const Entry& entry) -> Result<bool> {
    TRY(writer.add(root, entry, entry.path));
    return true;
  });
}

}  // namespace

// The upper directory says what has changed, and the overlay what it now is.
Result<> export_changes(const Tree& root, const Tree& upper, const Fd& output) {
  TRY(TarWriter writer, TarWriter::open(output));
  TRY(upper.walk("", [&](const Entry& change) -> Result<bool> {
    if (is_in_memory(root, change.path) || (change.path == kData && has_data(root))) return false;
    const bool is_replaced = change.is_directory() && stands_alone(change);
    if (is_replaced || change.is_deletion()) {
      TRY(writer.add_deletion(change.path));
      if (is_replaced) TRY(add_whole(writer, root, change.path));
      return false;
    }
    TRY(const Entry entry, root.describe(change.path));
    TRY(writer.add(root, entry, entry.path));
    return true;
  }));
  if (has_data(root)) TRY(add_whole(writer, root, kData));
  return writer.finish();
}

Result<> import_changes(const Tree& root, const Input& archive) {
  if (has_data(root)) {
    TRY(const auto names, list_directory(root.at(kData)));
    for (const std::string& name : names) TRY(remove_tree(root.at(join(kData, name))));
  }
  return unpack(archive, root, Dialect::kPlain);
}

}  // namespace airlock::builder
