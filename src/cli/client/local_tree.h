// Writes what a guest describes into a directory of this machine, and never outside it.
#pragma once

#include "base/files.h"

namespace airlock::cli {

// Every name is hostile: it must be a single entry's, and a symbolic link under it is never followed. Modes
// lose their set-id and sticky bits, and what the umask forbids. Calls block, and are for one thread.
class LocalDirectory {
 public:
  // A file that takes its name at commit(). Until then, whatever has that name stays as it is.
  class Draft {
   public:
    Draft(Draft&&) = default;
    ~Draft();

    Result<> write(std::string_view bytes) const;
    Result<> commit(mode_t mode);

   private:
    friend class LocalDirectory;
    Draft(const LocalDirectory& directory, std::string name, std::string draft_name, Fd file);

    const LocalDirectory& directory_;
    std::string name_;
    std::string draft_name_;
    Fd file_;
  };

  // The path is the user's own, so links in it are followed.
  static Result<LocalDirectory> open(const Path& path);

  // Makes the directory if there is none. It is private until finish().
  Result<LocalDirectory> enter(const std::string& name) const;

  // A directory that was there before keeps its own mode.
  Result<> finish(mode_t mode) const;

  Result<Draft> draft(const std::string& name) const;
  Result<> link(const std::string& name, const std::string& target) const;

 private:
  LocalDirectory(Fd fd, Path path, bool is_new)
      : fd_{std::move(fd)}, path_{std::move(path)}, is_new_{is_new} {}
  Result<> rename(const std::string& draft_name, const std::string& name) const;

  Fd fd_;
  Path path_;  // For messages only.
  bool is_new_;
};

}  // namespace airlock::cli
