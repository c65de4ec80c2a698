#include "guest/accounts.h"

#include <algorithm>

#include "base/text.h"
#include "guest/trust_store.h"
#include "wire/limits.h"
#include "wire/refusal.h"

namespace airlock::guest {
namespace {

// To the kernel, an id of -1 means "leave it as it is", which here would be root.
std::optional<uint32_t> parse_id(std::string_view text) {
  const auto id = parse_number<uint32_t>(text);
  return id == UINT32_MAX ? std::nullopt : id;
}

std::string_view unquote(std::string_view value) {
  const bool quoted = value.size() >= 2 && (value[0] == '"' || value[0] == '\'') && value.back() == value[0];
  return quoted ? value.substr(1, value.size() - 2) : value;
}

}  // namespace

Result<Path> Account::resolve(std::string_view path) const {
  if (path.empty() || path.contains('\0') || path.size() >= wire::kMaxPathSize) {
    return fail(Code::kInvalid, "a path must be 1 to {} bytes, with no NUL", wire::kMaxPathSize - 1);
  }
  const bool tilde = path == "~" || path.starts_with("~/");
  const Path given = tilde ? fmt::format(".{}", path.substr(1)) : std::string{path};
  const Path normal = ("/" / Path{home} / given).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

Accounts Accounts::load() {
  return {read_file("/etc/passwd", kMiB).value_or(""), read_file("/etc/group", kMiB).value_or("")};
}

Accounts::Accounts(std::string_view passwd, std::string_view group) {
  for (const std::string_view line : split(passwd, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() != 7 || fields[0].empty() || fields[0].size() > wire::kMaxNameSize) continue;
    const auto uid = parse_id(fields[2]);
    const auto gid = parse_id(fields[3]);
    if (!uid || !gid) continue;
    users_.push_back({.name = std::string{fields[0]},
                      .uid = *uid,
                      .gid = *gid,
                      .home = std::string{fields[5].empty() ? "/" : fields[5]},
                      .shell = std::string{fields[6].empty() ? "/bin/sh" : fields[6]}});
  }
  users_.push_back({.name = "root", .home = "/root", .shell = "/bin/sh"});

  for (const std::string_view line : split(group, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() != 4 || fields[0].size() > wire::kMaxNameSize) continue;
    if (const auto gid = parse_id(fields[2])) {
      groups_.push_back({.name = std::string{fields[0]}, .gid = *gid, .members = std::string{fields[3]}});
    }
  }
  groups_.push_back({.name = "root"});
}

Result<Account> Accounts::find_user(std::string_view user) const {
  if (const auto named = std::ranges::find(users_, user, &Account::name); named != users_.end())
    return *named;
  const auto uid = parse_id(user);
  if (!uid) {
    return wire::failure_caused_by(wire::Refusal::UNKNOWN_USER, fmt::format("there is no user {}", user));
  }
  if (const auto known = std::ranges::find(users_, *uid, &Account::uid); known != users_.end()) return *known;
  return Account{.name = std::to_string(*uid), .uid = *uid, .home = "/", .shell = "/bin/sh"};
}

Result<gid_t> Accounts::find_group(std::string_view group) const {
  const auto named = std::ranges::find(groups_, group, &Group::name);
  if (named != groups_.end()) return named->gid;
  if (const auto gid = parse_id(group)) return *gid;
  return wire::failure_caused_by(wire::Refusal::UNKNOWN_USER, fmt::format("there is no group {}", group));
}

Result<Account> Accounts::find(std::string_view who) const {
  const std::string_view user = who.substr(0, who.find(':'));
  TRY(Account account, find_user(who.empty() ? "user" : user));
  if (who.size() > user.size() + 1) {
    TRY(account.gid, find_group(who.substr(user.size() + 1)));
    account.groups = {account.gid};
    return account;
  }
  account.groups = {account.gid};
  for (const Group& group : groups_) {
    if (group.members.empty() || group.gid == account.gid) continue;
    const auto members = split(group.members, ',');
    if (std::ranges::find(members, account.name) != members.end()) account.groups.push_back(group.gid);
  }
  return account;
}

std::string Accounts::user_name(uid_t uid) const {
  const auto found = std::ranges::find(users_, uid, &Account::uid);
  return found == users_.end() ? std::to_string(uid) : found->name;
}

std::string Accounts::group_name(gid_t gid) const {
  const auto found = std::ranges::find(groups_, gid, &Group::gid);
  return found == groups_.end() ? std::to_string(gid) : found->name;
}

Environment default_environment(const Account& account, std::string_view settings) {
  Environment environment{{"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
                          {"HOME", account.home},
                          {"USER", account.name},
                          {"LOGNAME", account.name},
                          {"SHELL", account.shell},
                          {"LANG", "C.UTF-8"}};
  environment.insert(kTrustVariables.begin(), kTrustVariables.end());
  for (std::string_view line : split(settings, '\n')) {
    line = trim(line);
    if (constexpr std::string_view kExport = "export "; line.starts_with(kExport)) {
      line = trim(line.substr(kExport.size()));
    }
    const size_t equals = line.find('=');
    if (line.starts_with('#') || equals == 0 || equals == std::string_view::npos) continue;
    environment[std::string{line.substr(0, equals)}] = unquote(line.substr(equals + 1));
  }
  return environment;
}

}  // namespace airlock::guest
