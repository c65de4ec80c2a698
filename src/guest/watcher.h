// Changes in a directory or a tree, through inotify.
#pragma once

#include <sys/inotify.h>

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "wire/guest.pb.h"

namespace airlock::guest {

class Watcher {
 public:
  // Subdirectories that the user may not read are left out.
  static Result<Watcher> open(Path root, bool recursive);

  const Fd& fd() const { return inotify_; }

  // Adds what has happened to `events`, without waiting. After an error, those were the last.
  Result<> read(std::vector<wire::FileEvent>& events);

 private:
  using Events = std::vector<wire::FileEvent>;

  Watcher(Fd inotify, Path root, bool recursive)
      : inotify_{std::move(inotify)}, root_{std::move(root)}, recursive_{recursive} {}

  Result<> add_tree(const std::string& top, Events* found);
  void remove_tree(const std::string& top);
  Result<> translate(const inotify_event& event, std::string_view entry, Events& events);

  Fd inotify_;
  Path root_;
  bool recursive_;
  std::map<int, std::string> directories_;  // By watch descriptor; relative to the root.

  // The last draft that was renamed.
  uint32_t upload_cookie_ = 0;
  bool upload_is_new_ = false;
};

}  // namespace airlock::guest
