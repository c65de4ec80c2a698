// How far each process's output has been sent. The protocol has no cursor, so a client that connects goes on
// from here: it gets what was written while nobody listened, and nothing that a client was sent before.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

#include "control/supervisor.h"

namespace airlock::api::e2b::envd {

struct Bookmark {
  std::string process;  // The guest's id.
  uint64_t position = 0;
  bool ended = false;
};

// Kept in memory only. Past kMostBookmarksPerSandbox the oldest goes.
class Bookmarks {
 public:
  using Sandbox = std::shared_ptr<control::Supervisor>;

  // Null if there is none.
  std::shared_ptr<Bookmark> find(const Sandbox& sandbox, std::string_view process);

  // Gives the one that the process has already, if any.
  std::shared_ptr<Bookmark> add(const Sandbox& sandbox, Bookmark bookmark);

 private:
  struct Shelf {
    std::weak_ptr<control::Supervisor> sandbox;
    uint64_t timeline = 0;
    std::list<std::shared_ptr<Bookmark>> bookmarks;
  };

  Shelf& shelf_of(const Sandbox& sandbox);

  std::map<SandboxId, Shelf> shelves_;
};

}  // namespace airlock::api::e2b::envd
