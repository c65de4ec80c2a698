#include "guest/watcher.h"

#include <unistd.h>

#include <array>
#include <cstring>

#include "guest/draft.h"
#include "wire/limits.h"

namespace airlock::guest {
namespace {

using wire::FileEvent;

constexpr size_t kMaxDirectories = 65'536;
constexpr size_t kMaxEventsAtOnce = 16'384;  // The kernel's own queue is as long.
constexpr uint32_t kMask = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF |
                           IN_MOVE_SELF | IN_ONLYDIR | IN_EXCL_UNLINK;

void report(std::vector<FileEvent>& events, FileEvent::Kind kind, const std::string& name) {
  const bool lost = events.size() >= kMaxEventsAtOnce || name.size() > wire::kMaxPathSize;
  if (lost && !events.empty() && events.back().kind() == FileEvent::OVERFLOWED) return;
  FileEvent& event = events.emplace_back();
  event.set_kind(lost ? FileEvent::OVERFLOWED : kind);
  if (!lost) event.set_name(name);
}

std::string join(const std::string& directory, std::string_view entry) {
  return fmt::format("{}{}{}", directory, directory.empty() || entry.empty() ? "" : "/", entry);
}

FileEvent::Kind kind_of(uint32_t mask) {
  if ((mask & (IN_CREATE | IN_MOVED_TO)) != 0) return FileEvent::CREATED;
  if ((mask & IN_MODIFY) != 0) return FileEvent::MODIFIED;
  if ((mask & IN_DELETE) != 0) return FileEvent::REMOVED;
  return (mask & IN_MOVED_FROM) != 0 ? FileEvent::RENAMED : FileEvent::ATTRIBUTES;
}

}  // namespace

Result<Watcher> Watcher::open(Path root, bool recursive) {
  Fd inotify{::inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
  if (!inotify) return errno_error("watch {}", root.native());
  Watcher watcher{std::move(inotify), std::move(root), recursive};
  TRY(watcher.add_tree("", nullptr));
  return watcher;
}

// A new directory may have been filled before its watch is in place, so what it holds is reported to `found`.
// That can report an entry twice, but never misses one.
Result<> Watcher::add_tree(const std::string& top, Events* found) {
  std::vector<std::string> pending{top};
  while (!pending.empty()) {
    const std::string directory = std::move(pending.back());
    pending.pop_back();
    const Path path = directory.empty() ? root_ : root_ / directory;
    const int watch =
        ::inotify_add_watch(inotify_.get(), path.c_str(), directory.empty() ? kMask : kMask | IN_DONT_FOLLOW);
    if ((watch < 0 && errno == ENOSPC) || directories_.size() + pending.size() > kMaxDirectories) {
      return fail(Code::kTooLarge, "{} has too many directories to watch", root_.native());
    }
    if (watch < 0 && directory.empty()) return errno_error("watch {}", path.native());
    if (watch < 0) continue;
    directories_[watch] = directory;
    if (!recursive_) continue;

    std::error_code error;
    for (std::filesystem::directory_iterator entry{path, error}, end; !error && entry != end;
         entry.increment(error)) {
      const std::string entry_name = entry->path().filename();
      if (entry_name.starts_with(kDraftPrefix)) continue;
      const std::string name = join(directory, entry_name);
      if (found != nullptr) report(*found, FileEvent::CREATED, name);
      if (std::error_code gone; !entry->is_symlink(gone) && entry->is_directory(gone))
        pending.push_back(name);
    }
  }
  return {};
}

void Watcher::remove_tree(const std::string& top) {
  const std::string below = top + "/";
  std::erase_if(directories_, [&](const auto& entry) {
    const auto& [watch, directory] = entry;
    if (directory != top && !directory.starts_with(below)) return false;
    ::inotify_rm_watch(inotify_.get(), watch);
    return true;
  });
}

Result<> Watcher::read(Events& events) {
  std::array<char, 16 * kKiB> buffer;
  const ssize_t count = ::read(inotify_.get(), buffer.data(), buffer.size());
  if (count < 0) return errno == EAGAIN ? Result<>{} : errno_error("watch {}", root_.native());
  for (std::string_view rest{buffer.data(), static_cast<size_t>(count)}; !rest.empty();) {
    inotify_event event{};
    std::memcpy(&event, rest.data(), sizeof event);
    const std::string_view padded = rest.substr(sizeof event, event.len);
    TRY(translate(event, padded.substr(0, padded.find('\0')), events));
    rest.remove_prefix(sizeof event + event.len);
  }
  return {};
}

Result<> Watcher::translate(const inotify_event& event, std::string_view entry, Events& events) {
  const auto is = [&](uint32_t mask) { return (event.mask & mask) != 0; };
  if (is(IN_Q_OVERFLOW)) {
    report(events, FileEvent::OVERFLOWED, "");
    return add_tree("", nullptr);  // New directories may be among what was lost.
  }
  const auto directory = directories_.find(event.wd);
  if (directory == directories_.end()) return {};
  const std::string name = join(directory->second, entry);

  if (name.empty() && is(IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT | IN_IGNORED)) {
    return fail(Code::kNotFound, "{} is gone", root_.native());
  }
  if (is(IN_IGNORED)) directories_.erase(directory);
  if (entry.empty() && !name.empty()) return {};  // Its parent reports on a subdirectory.

  if (entry.starts_with(kDraftPrefix)) {
    if (is(IN_MOVED_FROM)) {
      upload_cookie_ = event.cookie;
      upload_is_new_ = entry.starts_with(kNewFileDraftPrefix);
    }
    return {};
  }
  if (is(IN_MOVED_TO) && event.cookie == upload_cookie_) {
    if (upload_is_new_) report(events, FileEvent::CREATED, name);
    report(events, FileEvent::MODIFIED, name);
    return {};
  }

  report(events, kind_of(event.mask), name);
  if (!recursive_ || !is(IN_ISDIR)) return {};
  if (is(IN_MOVED_FROM)) remove_tree(name);
  if (is(IN_CREATE | IN_MOVED_TO)) return add_tree(name, is(IN_CREATE) ? &events : nullptr);
  return {};
}

}  // namespace airlock::guest
