// Archives and trees for the tests, which need root: they give files away.
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <unistd.h>

#include <vector>

#include "base/test_support.h"
#include "builder/unpack.h"

namespace airlock::builder {

// Its path is written as it is given, normal or not.
struct Member {
  Entry entry;
  std::string content;
};

inline Member file(std::string path, std::string content = "", mode_t mode = 0644, Owner owner = {}) {
  return {.entry = {.path = std::move(path), .mode = S_IFREG | mode, .owner = owner},
          .content = std::move(content)};
}
inline Member directory(std::string path, mode_t mode = 0755, Owner owner = {}) {
  return {.entry = {.path = std::move(path), .mode = S_IFDIR | mode, .owner = owner}};
}
inline Member soft_link(std::string path, std::string text) {
  return {.entry = {.path = std::move(path), .mode = S_IFLNK | 0777, .link_text = std::move(text)}};
}
inline Member hard_link(std::string path, std::string first) {
  return {.entry = {.path = std::move(path), .mode = S_IFREG, .same_as = std::move(first)}};
}

inline std::string archive_of(const std::vector<Member>& members, int format, int filter) {
  std::string bytes;
  archive* const writer = archive_write_new();
  archive_write_set_format(writer, format);
  archive_write_add_filter(writer, filter);
  archive_write_set_bytes_in_last_block(writer, 1);
  const auto append = [](archive*, void* to, const void* data, size_t size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  };
  archive_write_open(writer, &bytes, nullptr, append, nullptr);
  for (const auto& [entry, content] : members) {
    archive_entry* const header = archive_entry_new();
    archive_entry_set_pathname(header, entry.path.c_str());
    archive_entry_set_mode(header, entry.mode);
    archive_entry_set_uid(header, entry.owner.uid);
    archive_entry_set_gid(header, entry.owner.gid);
    archive_entry_set_mtime(header, entry.modified.tv_sec, 0);
    archive_entry_set_rdev(header, entry.device);
    archive_entry_set_size(header, std::ssize(content));
    if (S_ISLNK(entry.mode)) archive_entry_set_symlink(header, entry.link_text.c_str());
    if (entry.same_as) archive_entry_set_hardlink(header, entry.same_as->c_str());
    for (const auto& [name, value] : entry.attributes) {
      archive_entry_xattr_add_entry(header, name.c_str(), value.data(), value.size());
    }
    EXPECT_GE(archive_write_header(writer, header), ARCHIVE_WARN);
    archive_write_data(writer, content.data(), content.size());
    archive_entry_free(header);
  }
  archive_write_free(writer);
  return bytes;
}

inline std::string tar_of(const std::vector<Member>& members, int filter = ARCHIVE_FILTER_NONE) {
  return archive_of(members, ARCHIVE_FORMAT_TAR_PAX_RESTRICTED, filter);
}

inline std::string compressed(std::string bytes, int filter) {
  return archive_of({file("only", std::move(bytes))}, ARCHIVE_FORMAT_RAW, filter);
}

// Sorted: "directory/", "file=content", "link->text", or a bare path.
inline std::vector<std::string> listing_of(const Tree& tree, const std::string& below = "") {
  std::vector<std::string> lines;
  must(tree.walk(below, [&](const Entry& entry) {
    if (entry.path == below) return true;
    std::string line = normal(entry.path.substr(below.size()));
    if (entry.is_directory()) line += '/';
    if (S_ISREG(entry.mode)) line += '=' + must(read_file(tree.at(entry.path)));
    if (S_ISLNK(entry.mode)) line += "->" + entry.link_text;
    lines.push_back(line);
    return true;
  }));
  return lines;
}

class WithTree : public testing::Test {
 protected:
  void SetUp() override {
    if (::geteuid() != 0) GTEST_SKIP() << "needs root";
  }

  Tree new_tree(const std::string& name, const std::vector<Member>& members = {}) const {
    must(make_directory(folder / name, 0755));
    const Tree made{folder / name};
    if (!members.empty()) must(unpack(input_from(tar_of(members)), made, Dialect::kPlain));
    return made;
  }

  // What `write` sends to a descriptor.
  std::string output_of(const std::function<Result<>(const Fd&)>& write) const {
    must(write(must(open_file(folder / "output", O_WRONLY | O_CREAT | O_TRUNC))));
    return must(read_file(folder / "output"));
  }

  Result<> apply(const std::vector<Member>& layer) const {
    return unpack(input_from(tar_of(layer)), tree, Dialect::kLayer);
  }
  std::vector<std::string> listing(const std::string& below = "") const { return listing_of(tree, below); }
  Entry describe(std::string_view path) const { return must(tree.describe(path)); }

  TempDir folder;
  Tree tree = new_tree("tree");
};

}  // namespace airlock::builder
