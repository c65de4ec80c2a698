#include "builder/accounts.h"

#include <unistd.h>

#include <algorithm>

#include "builder/account_table.h"
#include "builder/copier.h"
#include "builder/text_files.h"
#include "model/checks.h"

namespace airlock::builder {
namespace {

constexpr std::string_view kUsers = "etc/passwd";
constexpr std::string_view kGroups = "etc/group";
constexpr uint32_t kFirstId = 1000;
constexpr size_t kLongestName = 32;

using Row = AccountTable::Row;

Result<AccountTable> read_table(const Tree& root, std::string_view path) {
  TRY(const auto text, read_text(root, path));
  return AccountTable{path == kUsers ? AccountTable::Kind::kUsers : AccountTable::Kind::kGroups,
                      text.value_or("")};
}

std::string_view without_group(std::string_view text) { return text.substr(0, text.find(':')); }

bool is_account_name(std::string_view name) {
  return !name.empty() && name.size() <= kLongestName && is_word(name[0]) &&
         std::ranges::all_of(name, [](char c) { return is_word(c) || c == '-' || c == '.'; });
}

bool has_file(const Tree& root, std::string_view path) { return root.open(path).has_value(); }

std::string_view choose_shell(const Tree& root) {
  for (const std::string_view shell : {"/bin/bash", "/usr/bin/bash", "/bin/sh", "/usr/bin/sh"}) {
    if (has_file(root, shell)) return shell;
  }
  return "";
}

Result<gid_t> add_group(const Tree& root, std::string_view name, gid_t wanted) {
  TRY(const AccountTable groups, read_table(root, kGroups));
  if (const Row* const present = groups.named(name)) return present->id;
  const gid_t gid = groups.free_id(wanted);
  if (!has_file(root, kGroups)) TRY(append_line(root, kGroups, "root:x:0:"));
  TRY(append_line(root, kGroups, fmt::format("{}:x:{}:", name, gid)));
  if (has_file(root, "etc/gshadow")) TRY(append_line(root, "etc/gshadow", fmt::format("{}:!::", name)));
  return gid;
}

// One that is there already changes hands, but what is in it does not.
Result<> make_home(const Tree& root, const std::string& home, Owner owner) {
  TRY(Placer{root}.prepare(home));
  TRY(const std::string real, root.resolve(home));
  TRY(const std::string skeleton, root.resolve("etc/skel"));
  if (root.type_of(real) == 0 && root.type_of(skeleton) == S_IFDIR) {
    Copier copier{root, {.owner = owner}};
    TRY(copier.copy(root, skeleton, home));
    return copier.finish();
  }
  TRY((Placer{root, owner}.make_directories(home)));
  if (::lchown(root.at(real).c_str(), owner.uid, owner.gid) < 0) return errno_error("give away /{}", home);
  return {};
}

// Also where there is no sudo yet, for a later step may install it. It skips files with a dot in their names.
Result<> allow_sudo(const Tree& root, std::string_view name) {
  std::string file{name};
  std::ranges::replace(file, '.', '_');
  return write_text(root, "etc/sudoers.d/" + file, fmt::format("{} ALL=(ALL:ALL) NOPASSWD: ALL\n", name),
                    0440);
}

}  // namespace

Result<Owner> find_owner(const Tree& root, std::string_view text) {
  const std::string_view user = without_group(text);
  TRY(const AccountTable users, read_table(root, kUsers));
  Owner owner;
  if (const Row* const row = users.named(user)) {
    owner = {.uid = row->id, .gid = row->group};
  } else if (const auto id = parse_id(user)) {
    owner = {.uid = *id, .gid = *id};
  } else {
    return fail(Code::kInvalid, "there is no user {} in /{}", user, kUsers);
  }
  const std::string_view group = text.substr(std::min(user.size() + 1, text.size()));
  if (group.empty()) return owner;
  TRY(const AccountTable groups, read_table(root, kGroups));
  const Row* const row = groups.named(group);
  const auto gid = row != nullptr ? row->id : parse_id(group);
  if (!gid) return fail(Code::kInvalid, "there is no group {} in /{}", group, kGroups);
  return Owner{.uid = owner.uid, .gid = *gid};
}

Result<std::string> expand_home(const Tree& root, std::string_view path, std::string_view user) {
  if (path != "~" && !path.starts_with("~/")) return normal(path);
  TRY(const Owner owner, find_owner(root, without_group(user)));
  TRY(const AccountTable users, read_table(root, kUsers));
  const Row* row = users.named(without_group(user));
  if (row == nullptr) row = users.numbered(owner.uid);
  return normal(fmt::format("{}{}", row != nullptr ? row->home : "", path.substr(1)));
}

Result<> add_account(const Tree& root, std::string_view name) {
  name = without_group(name);
  TRY(const AccountTable users, read_table(root, kUsers));
  if (parse_id(name) || users.named(name) != nullptr) return {};
  if (!is_account_name(name)) {
    return fail(Code::kInvalid,
                "an account's name must have 1 to {} letters, digits, '_' and, past the first, '-' and '.', "
                "not \"{}\"",
                kLongestName, name);
  }
  const uid_t uid = users.free_id(kFirstId);
  TRY(const gid_t gid, add_group(root, name, uid));
  const std::string home = join("home", name);
  const bool has_shadow = has_file(root, "etc/shadow");
  const std::string_view shell = choose_shell(root);
  if (!has_file(root, kUsers)) TRY(append_line(root, kUsers, fmt::format("root:*:0:0:root:/root:{}", shell)));
  TRY(append_line(root, kUsers,
                  fmt::format("{}:{}:{}:{}::/{}:{}", name, has_shadow ? "x" : "*", uid, gid, home, shell)));
  if (has_shadow) TRY(append_line(root, "etc/shadow", fmt::format("{}:*:::::::", name)));
  TRY(make_home(root, home, {.uid = uid, .gid = gid}));
  return allow_sudo(root, name);
}

}  // namespace airlock::builder
