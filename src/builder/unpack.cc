#include "builder/unpack.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include <unordered_set>

#include "builder/placer.h"
#include "builder/tar.h"

namespace airlock::builder {
namespace {

constexpr std::string_view kWhiteout = ".wh.";
constexpr std::string_view kOpaque = ".wh..wh..opq";

// The first would instruct the overlay, and the second is a label for another host.
bool is_out_of_place(std::string_view attribute) {
  return attribute.starts_with("trusted.overlay.") || attribute == "security.selinux";
}

class Unpacker {
 public:
  Unpacker(const Tree& tree, Dialect dialect, TarReader& reader)
      : tree_{tree}, dialect_{dialect}, reader_{reader} {}

  Result<> apply(Entry entry) {
    if (dialect_ == Dialect::kLayer && name_of(entry.path).starts_with(kWhiteout))
      return white_out(entry.path);
    if (entry.is_deletion()) {
      TRY(const std::string parent, tree_.resolve(parent_of(entry.path)));
      return placer_.remove(join(parent, name_of(entry.path)));
    }
    std::erase_if(entry.attributes, [](const auto& each) { return is_out_of_place(each.first); });
    TRY(const std::string path, placer_.prepare(entry.path));
    note(path);
    if (dialect_ == Dialect::kLayer && entry.is_directory()) TRY(drop_attributes(path));
    return placer_.put(path, entry, [&](const std::string& file) -> Result<> {
      TRY(const Fd created, open_file(file, O_WRONLY | O_CREAT | O_EXCL));
      return reader_.copy_content(created);
    });
  }

  Result<> finish() { return placer_.finish(); }

 private:
  static size_t hash(std::string_view path) { return std::hash<std::string_view>{}(path); }

  void note(std::string_view path) {
    if (dialect_ != Dialect::kLayer) return;
    while (own_.insert(hash(path)).second) path = parent_of(path);
  }

  // A directory keeps what lower layers put into it, but not their attributes.
  Result<> drop_attributes(const std::string& path) {
    if (tree_.type_of(path) != S_IFDIR) return {};
    TRY(const Entry lower, tree_.describe(path));
    for (const auto& [name, value] : lower.attributes) {
      if (!is_out_of_place(name) && ::lremovexattr(tree_.at(path).c_str(), name.c_str()) < 0) {
        return errno_error("remove the attribute {} of /{}", name, path);
      }
    }
    return {};
  }

  Result<> white_out(std::string_view path) {
    const std::string_view name = name_of(path);
    if (name == kOpaque) {
      TRY(const std::string directory, placer_.make_directories(parent_of(path)));
      note(directory);
      return hide_lower(directory);
    }
    const std::string_view hidden = name.substr(kWhiteout.size());
    if (normal(hidden).empty()) return fail(Code::kInvalid, "the whiteout /{} names no file", path);
    TRY(const std::string parent, tree_.resolve(parent_of(path)));
    return hide_lower(join(parent, hidden));
  }

  // A whiteout spares what its own layer has, whichever of them comes first.
  Result<> hide_lower(const std::string& path) {
    if (!own_.contains(hash(path))) return placer_.remove(path);
    if (tree_.type_of(path) != S_IFDIR) return {};
    TRY(const auto names, list_directory(tree_.at(path)));
    for (const std::string& name : names) TRY(hide_lower(join(path, name)));
    return {};
  }

  const Tree& tree_;
  Dialect dialect_;
  TarReader& reader_;
  Placer placer_{tree_};
  std::unordered_set<size_t> own_;  // The hashes of this layer's paths and their parents, to save memory.
};

}  // namespace

Result<> unpack(const Input& input, const Tree& tree, Dialect dialect, const UnpackLimits& limits) {
  const Input plain = bounded(decompressed(input), limits.bytes, "an unpacked archive");
  // `umoci insert` writes layers with a bare end, and Docker takes them.
  TarReader reader{plain, dialect == Dialect::kLayer ? TarReader::End::kMayBeBare : TarReader::End::kPadded};
  Unpacker unpacker{tree, dialect, reader};
  for (size_t count = 0;; ++count) {
    TRY(auto entry, reader.next());
    if (!entry) break;
    if (count == limits.entries)
      return fail(Code::kTooLarge, "an archive may have at most {} entries", count);
    TRY(unpacker.apply(*std::move(entry)));
  }
  TRY(unpacker.finish());
  TRY(drain(plain));
  return drain(input);
}

Result<> unpack_layer(const Input& input, const Tree& tree, std::string_view digest) {
  std::optional<Error> fault;  // Of the input itself.
  const Input watched = [&] {
    auto piece = input();
    if (!piece) fault = piece.error();
    return piece;
  };
  const auto unpacked = unpack(watched, tree, Dialect::kLayer);
  if (unpacked) return {};
  const Code code = unpacked.error().code;
  if (!fault && code != Code::kNoSpace && code != Code::kTooLarge) std::ignore = drain(watched);
  return while_doing(fmt::format("layer {}", digest), fault.value_or(unpacked.error()));
}

}  // namespace airlock::builder
