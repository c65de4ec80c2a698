#include "guest/file_calls.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "guest/draft.h"
#include "guest/file_access.h"
#include "guest/watcher.h"

namespace airlock::guest {
namespace {

using wire::Request;

Answer file_reply(Result<wire::File> file) {
  wire::Reply reply;
  TRY(*reply.mutable_file(), std::move(file));
  return reply;
}

bool is_directory_at(const Path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

Answer stat_file(const wire::Location& location) {
  TRY(const auto access, FileAccess::begin(location));
  return file_reply(access->describe(access->path()));
}

struct Pending {
  Path path;
  uint32_t depth;
};

// Puts a directory's entries on `stack` with the first name on top, unless they are more than `room`.
Result<> push_entries(const Pending& directory, size_t& room, std::vector<Pending>& stack) {
  const auto first = std::ssize(stack);
  std::error_code error;
  for (std::filesystem::directory_iterator entry{directory.path, error}, end; !error && entry != end;
       entry.increment(error)) {
    if (room == 0) return fail(Code::kTooLarge, "a listing may have {} entries", wire::kMaxListEntries);
    --room;
    stack.push_back({.path = entry->path(), .depth = directory.depth + 1});
  }
  std::sort(stack.begin() + first, stack.end(),
            [](const Pending& a, const Pending& b) { return a.path.native() > b.path.native(); });
  if (error) return system_failure(error.value(), "list " + directory.path.native());
  return {};
}

// Entries that vanish meanwhile are left out, and so is the content of subdirectories that the user may not
// read.
Answer list_files(Peer& peer, const wire::ListFiles& request) {
  TRY(const auto access, FileAccess::begin(request.location()));
  size_t room = wire::kMaxListEntries;
  std::vector<Pending> stack;
  TRY(push_entries({.path = access->path(), .depth = 0}, room, stack));
  while (!stack.empty()) {
    const Pending entry = std::move(stack.back());
    stack.pop_back();
    const Answer reply = file_reply(access->describe(entry.path));
    if (!reply) continue;
    TRY(peer.queue(*reply));
    if (!S_ISDIR(reply->file().mode()) || entry.depth >= request.depth()) continue;
    const Result<> pushed = push_entries(entry, room, stack);
    if (!pushed && pushed.error().code == Code::kTooLarge) return Failure{pushed.error()};
  }
  return done();
}

Answer create_directory(const wire::MakeDirectory& request) {
  TRY(const auto access, FileAccess::begin(request.location()));
  const Path& path = access->path();
  if (request.parents()) TRY(make_directories(path.parent_path()));
  if (::mkdir(path.c_str(), 0755) < 0) {
    if (errno != EEXIST) return errno_error("make directory {}", path.native());
    if (!is_directory_at(path))
      return fail(Code::kInvalid, "{} exists, and is not a directory", path.native());
    if (!request.may_exist()) return fail(Code::kAlreadyExists, "{} exists already", path.native());
  }
  return file_reply(access->describe(path));
}

Answer move_file(const wire::MoveFile& request) {
  TRY(const auto access, FileAccess::begin(request.location()));
  const Path& from = access->path();
  TRY(const Path to, access->account().resolve(request.destination()));
  TRY(access->describe(from));
  if (request.parents()) TRY(make_directories(to.parent_path()));
  if (::rename(from.c_str(), to.c_str()) < 0) {
    const bool impossible = errno == EXDEV || errno == EINVAL;
    Failure failure = errno_error("move {} to {}", from.native(), to.native());
    if (impossible) failure.error().code = Code::kInvalid;
    return failure;
  }
  return file_reply(access->describe(to));
}

Answer remove_file(const wire::RemoveFile& request) {
  TRY(const auto access, FileAccess::begin(request.location()));
  const Path& path = access->path();
  if (!path.has_relative_path()) return fail(Code::kInvalid, "the root directory cannot be removed");
  if (std::remove(path.c_str()) == 0) return done();
  if (errno != ENOTEMPTY || !request.recursive()) return errno_error("remove {}", path.native());
  return done(remove_tree(path));
}

// Short only at the end of the file.
Result<std::string_view> read_piece(const Fd& file, std::span<char> buffer, uint64_t most) {
  buffer = buffer.first(std::min<uint64_t>(buffer.size(), most));
  size_t size = 0;
  while (size < buffer.size()) {
    TRY(const size_t count, read_some(file, buffer.subspan(size)));
    if (count == 0) break;
    size += count;
  }
  return std::string_view{buffer.data(), size};
}

Answer send_file(Peer& peer, const wire::ReadFile& request) {
  TRY(const auto access, FileAccess::begin(request.location()));
  const Path& path = access->path();
  // Looked at before it is opened, as opening a FIFO or a device has effects.
  struct stat status{};
  if (::stat(path.c_str(), &status) < 0) return errno_error("open {}", path.native());
  if (!S_ISREG(status.st_mode)) return fail(Code::kInvalid, "{} is not a regular file", path.native());
  TRY(const Fd file, open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  if (::fstat(file.get(), &status) < 0) return errno_error("open {}", path.native());

  const uint64_t offset = request.offset();
  uint64_t left = request.has_length() ? request.length() : UINT64_MAX;
  if (offset > 0 && ::lseek(file.get(), static_cast<off_t>(offset), SEEK_SET) < 0) {
    if (errno != EINVAL) return errno_error("seek in {}", path.native());
    left = 0;  // Past the end of any file.
  }

  // The sizes in /proc and /sys are made up, so the first piece decides whether this one can be believed.
  const auto storage = std::make_unique_for_overwrite<char[]>(wire::kPieceSize);
  const std::span buffer{storage.get(), wire::kPieceSize};
  TRY(std::string_view piece, read_piece(file, buffer, left));
  const auto size = static_cast<uint64_t>(status.st_size);
  const bool whole = piece.size() < buffer.size();
  const bool known = whole || size >= offset + piece.size();
  if (known) left = whole ? piece.size() : std::min(left, size - offset);

  wire::Reply first;
  *first.mutable_reading()->mutable_file() = access->describe(path, status);
  if (known) first.mutable_reading()->set_length(left);
  TRY(peer.queue(first));
  while (!piece.empty()) {
    TRY(peer.send_data(piece));
    left -= piece.size();
    TRY(piece, read_piece(file, buffer, left));
  }
  if (known && left > 0) return fail(Code::kConflict, "{} shrank while it was read", path.native());
  return done();
}

// The host sends data without waiting, so after a failure it is discarded until the host next asks.
Answer receive_file(Peer& peer, const wire::WriteFile& request) {
  TRY(const auto access, FileAccess::begin(request.location()));
  Draft draft{*access, request};
  TRY(draft.open());
  TRY(peer.queue_answer(done()));
  Result<> stored;
  while (true) {
    TRY(const wire::Frame frame, peer.receive());
    if (frame.kind == wire::Frame::Kind::kData) {
      if (stored) stored = draft.write(frame.body);
      if (!stored) draft.discard();
      continue;
    }
    TRY(stored);
    TRY(const Request next, parse_request(frame));
    if (next.has_commit_write()) return file_reply(draft.commit());
    if (!next.has_check_write()) return fail(Code::kInvalid, "a write is under way");
    TRY(peer.queue_answer(done()));
  }
}

Answer watch_files(Peer& peer, const wire::WatchFiles& request) {
  TRY(const auto access, FileAccess::begin(request.location()));
  TRY(Watcher watcher, Watcher::open(access->path(), request.recursive()));
  TRY(wire::File directory, access->describe(access->path()));
  TRY(peer.queue_answer(file_reply(std::move(directory))));
  while (true) {
    TRY(peer.wait({{.fd = watcher.fd().get(), .events = POLLIN}}));
    std::vector<wire::FileEvent> events;
    const Result<> goes_on = watcher.read(events);
    for (wire::FileEvent& event : events) {
      wire::Reply reply;
      *reply.mutable_file_event() = std::move(event);
      TRY(peer.queue(reply));
    }
    TRY(goes_on);
  }
}

}  // namespace

Answer answer_file_call(Peer& peer, const Request& request) {
  switch (request.call_case()) {
    case Request::kStat:
      return stat_file(request.stat());
    case Request::kListFiles:
      return list_files(peer, request.list_files());
    case Request::kMakeDirectory:
      return create_directory(request.make_directory());
    case Request::kMove:
      return move_file(request.move());
    case Request::kRemove:
      return remove_file(request.remove());
    case Request::kReadFile:
      return send_file(peer, request.read_file());
    case Request::kWriteFile:
      return receive_file(peer, request.write_file());
    case Request::kWatch:
      return watch_files(peer, request.watch());
    default:
      return fail(Code::kUnsupported, "this sandbox's agent, of version {}, does not know that call",
                  wire::kProtocolVersion);
  }
}

}  // namespace airlock::guest
