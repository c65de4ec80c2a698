#include "node/scratch.h"

#include "base/id.h"
#include "base/log.h"

namespace airlock::node {
namespace {

Task<> remove_in_background(Workers& workers, Path path) {
  const auto removed = co_await workers.run([&] { return remove_tree(path); });
  if (!removed) log::warning("{}", removed.error().message);
}

}  // namespace

Task<Result<>> Scratch::open() {
  return workers_.run([this]() -> Result<> {
    TRY(make_directory(directory_, 0700));
    TRY(const auto names, list_directory(directory_));
    for (const std::string& name : names) TRY(remove_tree(directory_ / name));
    return {};
  });
}

Path Scratch::new_name() const { return directory_ / Uuid::random().hex(); }

Scratch::Entry Scratch::take() {
  return {new Path{new_name()}, [this](const Path* path) {
            const std::unique_ptr<const Path> owned{path};
            removals_.spawn(remove_in_background(workers_, *owned));
          }};
}

Result<> Scratch::remove(const Path& path) const {
  if (!file_exists(path)) return {};
  // On a disk too full for a new name, there is only the direct way.
  const Path rubbish = new_name();
  if (::rename(path.c_str(), rubbish.c_str()) < 0) TRY(remove_tree(path));
  TRY(sync_path(path.parent_path()));
  return remove_tree(rubbish);
}

}  // namespace airlock::node
