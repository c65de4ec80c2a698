#include "api/e2b/envd/bookmarks.h"

#include <algorithm>

#include "api/e2b/envd/limits.h"

namespace airlock::api::e2b::envd {

std::shared_ptr<Bookmark> Bookmarks::find(const Sandbox& sandbox, std::string_view process) {
  const auto& bookmarks = shelf_of(sandbox).bookmarks;
  const auto found = std::ranges::find(bookmarks, process, &Bookmark::process);
  return found == bookmarks.end() ? nullptr : *found;
}

std::shared_ptr<Bookmark> Bookmarks::add(const Sandbox& sandbox, Bookmark bookmark) {
  if (auto known = find(sandbox, bookmark.process)) return known;
  auto& bookmarks = shelf_of(sandbox).bookmarks;
  std::erase_if(bookmarks, [](const auto& each) { return each->ended; });
  if (bookmarks.size() == kMostBookmarksPerSandbox) bookmarks.pop_front();
  return bookmarks.emplace_back(std::make_shared<Bookmark>(std::move(bookmark)));
}

// After a rollback the same process may write other bytes at the same positions.
Bookmarks::Shelf& Bookmarks::shelf_of(const Sandbox& sandbox) {
  const SandboxId id = sandbox->ref().id;
  if (!shelves_.contains(id)) {
    std::erase_if(shelves_, [](const auto& entry) { return entry.second.sandbox.expired(); });
  }
  Shelf& shelf = shelves_[id];
  shelf.sandbox = sandbox;
  if (std::exchange(shelf.timeline, sandbox->timeline()) != sandbox->timeline()) shelf.bookmarks.clear();
  return shelf;
}

}  // namespace airlock::api::e2b::envd
