#include "cli/maintenance/unpack.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/extents.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/host/master_key.h"
#include "cli/maintenance/apart.h"
#include "cli/maintenance/archive_reader.h"

namespace airlock::cli::maintenance {
namespace {

class Unpacker final : public ArchiveSink {
 public:
  Unpacker(Path tree, RestoreOptions options, std::optional<std::string> key_fingerprint)
      : tree_{std::move(tree)}, options_{options}, key_fingerprint_{std::move(key_fingerprint)} {}

  const Label& label() const { return label_; }

  Result<> check_own_key() const {
    const auto key = parse_master_key(key_text_);
    if (!label_.includes_keys || (key && fingerprint_of(*key) == label_.key_fingerprint)) return {};
    return fail(Code::kInvalid, "it is damaged: the master key in it is not the one that it was made under");
  }

  Result<> label(const Label& label) override {
    label_ = label;
    if (key_fingerprint_ && *key_fingerprint_ != label.key_fingerprint)
      return fail(Code::kInvalid, "it was made under another master key, at {}", label.made_at);
    if (key_fingerprint_ || label.includes_keys || options_.without_key || options_.only_checks) return {};
    return fail(Code::kInvalid,
                "its master key is not in it; name that with --master-key FILE, or if it is lost pass "
                "--no-master-key");
  }

  Result<> file(const std::string& name, const Place& place, uint64_t size) override {
    file_.reset();
    is_at_key_ = name == kMasterKeyFile;
    if (is_at_key_) key_text_.assign(size, '\0');
    if (options_.only_checks || (place.kind == Place::Kind::kProgram && !options_.trusts_programs)) return {};
    TRY(make_folders_of(name));
    TRY(file_, open_file(tree_ / name, O_WRONLY | O_CREAT | O_EXCL));
    if (::fchmod(file_.get(), place.mode) < 0 || ::ftruncate(file_.get(), static_cast<off_t>(size)) < 0)
      return errno_error("make {}", name);
    return {};
  }

  // Pieces begin anywhere, and a hole has to be a whole page of the file.
  Result<> write(uint64_t offset, std::string_view data) override {
    if (is_at_key_) key_text_.replace(offset, data.size(), data);
    if (!file_) return {};
    const size_t head = std::min<size_t>(data.size(), kPageBytes - offset % kPageBytes);
    TRY(write_sparsely(file_, offset, data.substr(0, head)));
    return write_sparsely(file_, offset + head, data.substr(head));
  }

  Result<> link(const std::string& name, const std::string& target) override {
    if (options_.only_checks) return {};
    TRY(make_folders_of(name));
    if (::symlink(target.c_str(), (tree_ / name).c_str()) < 0) return errno_error("make {}", name);
    return {};
  }

 private:
  Result<> make_folders_of(const Path& name) const {
    Path folder = tree_;
    for (const Path& part : name.parent_path()) TRY(make_directory(folder /= part, 0700));
    return {};
  }

  const Path tree_;
  const RestoreOptions options_;
  const std::optional<std::string> key_fingerprint_;
  Label label_;
  Fd file_;
  bool is_at_key_ = false;
  std::string key_text_;
};

Result<> give_to_root(const Path& path, mode_t mode) {
  if (::lchown(path.c_str(), 0, 0) < 0 || ::chmod(path.c_str(), mode) < 0)
    return errno_error("take over {}", path.native());
  return {};
}

// A folder is root's before it is listed, so nothing in it can be exchanged afterwards.
Result<> take_over_folder(const Path& tree, const std::string& folder, const RestoreOptions& options) {
  TRY(give_to_root(tree / folder, 0755));
  TRY(const auto names, list_directory(tree / folder));
  for (const std::string& last : names) {
    const std::string name = folder + last;
    struct stat status{};
    if (::lstat((tree / name).c_str(), &status) < 0) return errno_error("examine {}", printable(name));
    const auto place = place_of(name);
    const bool is_wanted_folder = name == "images" || name == "images/blobs" ||
                                  (options.trusts_programs && (name == "vmm" || folder == "vmm/"));
    if (S_ISDIR(status.st_mode) && name == "state") continue;
    if (S_ISDIR(status.st_mode) && is_wanted_folder) {
      TRY(take_over_folder(tree, name + '/', options));
    } else if (S_ISREG(status.st_mode) && status.st_nlink == 1 && place) {
      TRY(give_to_root(tree / name, place->mode));
    } else {
      return fail(Code::kInvalid, "no backup has such an entry as {}", printable(name));
    }
  }
  return {};
}

}  // namespace

Result<Label> unpack(const Fd& archive, const Path& tree, const RestoreOptions& options,
                     const std::optional<std::string>& key_fingerprint) {
  Unpacker unpacker{tree, options, key_fingerprint};
  TRY(const auto notes, read_archive(std::bind_front(read_some, std::cref(archive)), unpacker));
  TRY(unpacker.check_own_key());
  for (const std::string& note : notes) print_progress(note);
  return unpacker.label();
}

Result<> take_over(const Path& tree, const RestoreOptions& options) {
  return take_over_folder(tree, "", options);
}

}  // namespace airlock::cli::maintenance
