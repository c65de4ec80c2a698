// Acting on files as one of the guest's users.
#pragma once

#include <sys/stat.h>

#include <memory>

#include "guest/accounts.h"
#include "wire/guest.pb.h"

namespace airlock::guest {

// While one exists, the kernel checks all that this thread does as if the user did it.
class FileAccess {
 public:
  static Result<std::unique_ptr<FileAccess>> begin(const wire::Location& location);
  FileAccess(Accounts accounts, Account account, Path path, bool privileged);
  FileAccess(const FileAccess&) = delete;
  FileAccess& operator=(const FileAccess&) = delete;
  ~FileAccess();

  const Account& account() const { return account_; }
  const Path& path() const { return path_; }
  bool privileged() const { return privileged_ || account_.uid == 0; }

  // Runs `step` with root's rights, for what the user has been found to be entitled to.
  template <typename Step>
  Result<> with_privilege(Step step) const {
    TRY(set_privilege(true));
    const Result<> outcome = step();
    TRY(set_privilege(privileged_));
    return outcome;
  }

  // Of a symbolic link itself, not of its target.
  Result<wire::File> describe(const Path& path) const;
  wire::File describe(const Path& path, const struct stat& status) const;

 private:
  Result<> assume_identity();
  Result<> set_privilege(bool on) const;

  Accounts accounts_;
  Account account_;
  Path path_;
  bool privileged_;
  bool assumed_ = false;
};

}  // namespace airlock::guest
