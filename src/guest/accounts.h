// The guest's users and their defaults. A static program has no NSS, so the files are read here.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "model/environment.h"

namespace airlock::guest {

struct Account {
  // Absolute, and with no `.` or `..`. A relative path, and `~`, start at the home.
  Result<Path> resolve(std::string_view path) const;

  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::string home;
  std::string shell;
  std::vector<gid_t> groups;  // With `gid`.
};

// Lines that make no sense are skipped, and there is always a root: a broken file locks nobody out.
class Accounts {
 public:
  static Accounts load();
  Accounts(std::string_view passwd, std::string_view group);

  // "USER" or "USER:GROUP", each a name or else a number; empty is `user`. As in Docker, a number needs no
  // entry, and whoever is given a group is in no other.
  Result<Account> find(std::string_view who) const;

  // The number, where there is no name.
  std::string user_name(uid_t uid) const;
  std::string group_name(gid_t gid) const;

 private:
  struct Group {
    std::string name;
    gid_t gid = 0;
    std::string members;
  };

  Result<Account> find_user(std::string_view user) const;
  Result<gid_t> find_group(std::string_view group) const;

  std::vector<Account> users_;
  std::vector<Group> groups_;
};

// The account's own variables and those of the trust store, and over them those of `settings`, which is in
// /etc/environment's format.
Environment default_environment(const Account& account, std::string_view settings);

}  // namespace airlock::guest
