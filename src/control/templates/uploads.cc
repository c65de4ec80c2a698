#include "control/templates/uploads.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/crypto.h"
#include "base/defer.h"
#include "base/id.h"
#include "base/log.h"
#include "base/sha256.h"
#include "model/checks.h"

namespace airlock::control {
namespace {

constexpr std::string_view kDigestPrefix = "sha256:";
constexpr std::string_view kPartial = ".partial";
constexpr size_t kPieceBytes = 256 * kKiB;

// What an upload counts as at least, so that the total bounds their number too.
constexpr uint64_t kLeastBytes = 64 * kKiB;

uint64_t charge_for(uint64_t bytes) { return std::max(bytes, kLeastBytes); }

Result<> check_key(std::string_view key) {
  const auto is_allowed = [](char c) { return is_word(c) || c == '-'; };
  if (is_secret(key, kDigestPrefix)) return {};
  if (!key.empty() && key.size() <= 128 && std::ranges::all_of(key, is_allowed)) return {};
  return invalid_field(
      "upload", "must be sha256: and 64 lower-case hex digits, or 1 to 128 letters, digits, '-' and '_'");
}

// No key has a slash.
std::string file_name(const TenantId& tenant, const std::string& key) {
  return sha256(key + '/' + tenant.name);
}

// A file's time of change is that of its last use. It is no matter if that is lost.
void note_use(const Path& path, Time now) {
  std::error_code ignored;
  std::filesystem::last_write_time(path, std::chrono::file_clock::from_sys(now), ignored);
}

Result<> check_digest(std::string_view key, std::string_view digest) {
  if (!key.starts_with(kDigestPrefix) || key.ends_with(digest)) return {};
  return invalid_field("upload",
                       fmt::format("is {}, but what was sent has the digest sha256:{}", key, digest));
}

struct Reading {
  Workers& workers;
  Uploads::Hold hold;
  Fd file;
  std::string buffer = std::string(kPieceBytes, '\0');
};

Task<Result<std::string_view>> read_piece(std::shared_ptr<Reading> reading) {
  CO_TRY(const size_t count,
         co_await reading->workers.run([&] { return read_some(reading->file, reading->buffer); }));
  co_return std::string_view{reading->buffer}.substr(0, count);
}

Task<Result<std::string_view>> next_piece(std::shared_ptr<std::string_view> rest) {
  const std::string_view piece = rest->substr(0, kPieceBytes);
  rest->remove_prefix(piece.size());
  co_return piece;
}

}  // namespace

ByteSource source_of(std::string_view bytes) {
  return std::bind_front(next_piece, std::make_shared<std::string_view>(bytes));
}

struct Uploads::Draft {
  Arrivals& among;  // Its tenant's.
  Path path;
  Fd file;
  Sha256 hash;
  uint64_t bytes = 0;
  uint64_t charge = 0;  // Its part of `arriving_bytes_`.
};

Uploads::Uploads(const Executor& executor, Path directory, Clock& clock, UploadOptions options)
    : directory_{std::move(directory)}, clock_{clock}, options_{std::move(options)}, chores_{executor} {}

Task<Result<>> Uploads::recover() {
  return workers_.run([this]() -> Result<> {
    TRY(make_directory(directory_, 0700));
    TRY(const auto names, list_directory(directory_));
    for (const std::string& name : names) {
      const Path path = directory_ / name;
      if (name.ends_with(kPartial)) TRY(remove_tree(path));
      if (!is_secret(name, "")) continue;
      struct stat file{};
      if (::stat(path.c_str(), &file) < 0) return errno_error("measure {}", path.native());
      files_[name] = {charge_for(static_cast<uint64_t>(file.st_size)),
                      Time{std::chrono::seconds{file.st_mtime}}};
      stored_bytes_ += files_[name].charge;
    }
    return {};
  });
}

Uploads::Hold Uploads::hold(const TenantId& tenant, const std::string& key) {
  Hold::weak_type& holders = holds_[file_name(tenant, key)];
  Hold held = holders.lock();
  if (!held) holders = held = std::make_shared<std::monostate>();
  return held;
}

bool Uploads::is_held(const std::string& name) const {
  const auto found = holds_.find(name);
  return found != holds_.end() && !found->second.expired();
}

Task<Result<bool>> Uploads::has(TenantId tenant, std::string key) {
  CO_TRY(check_key(key));
  const auto found = files_.find(file_name(tenant, key));
  if (found == files_.end()) co_return false;
  const Time now = found->second.used_at = clock_.now();
  const Path path = directory_ / found->first;
  co_return co_await workers_.run([&] {
    note_use(path, now);
    return file_exists(path);
  });
}

Task<Result<ByteSource>> Uploads::open(TenantId tenant, std::string key) {
  const auto reading = std::make_shared<Reading>(workers_, hold(tenant, key));
  CO_TRY(const bool is_there, co_await has(tenant, key));
  if (!is_there)
    co_return fail(Code::kNotFound, "the server does not have the archive {}; upload it, and build again",
                   key);
  const Path path = directory_ / file_name(tenant, key);
  CO_TRY(reading->file, co_await workers_.run([&] { return open_file(path, O_RDONLY); }));
  co_return std::bind_front(read_piece, reading);
}

Task<Result<>> Uploads::put(TenantId tenant, std::string key, ByteSource source) {
  CO_TRY(check_key(key));
  Arrivals& arrivals = arrivals_[tenant];
  if (arrivals.count >= kMostArrivals)
    co_return fail(Code::kExhausted, "{} uploads are under way; try again", arrivals.count);
  ++arrivals.count;
  Draft draft{.among = arrivals, .path = directory_ / (Uuid::random().hex() + std::string{kPartial})};
  const Defer leave{[&] {
    --arrivals.count;
    arrivals.bytes -= draft.bytes;
    arriving_bytes_ -= draft.charge;
    if (!draft.file) return;
    draft.file.reset();  // First, so that it is the worker that frees the blocks.
    chores_.spawn(discard(draft.path));
  }};
  CO_TRY(draft.file,
         co_await workers_.run([&] { return open_file(draft.path, O_WRONLY | O_CREAT | O_EXCL, 0600); }));
  CO_TRY(co_await with_deadline(clock_, kLongestArrival, "receive the upload",
                                receive(draft, std::move(source))));
  CO_TRY(check_digest(key, draft.hash.finish()));
  const Time now = clock_.now();
  CO_TRY(co_await workers_.run([&] {
    note_use(draft.path, now);
    return sync_path(draft.path);
  }));
  co_return co_await keep(draft, file_name(tenant, key), now);
}

Task<Result<>> Uploads::receive(Draft& draft, ByteSource source) {
  while (true) {
    CO_TRY(const std::string_view piece, co_await source());
    CO_TRY(co_await append(draft, piece));
    if (piece.empty()) co_return Result<>{};
  }
}

Task<Result<>> Uploads::append(Draft& draft, std::string_view piece) {
  draft.bytes += piece.size();
  draft.among.bytes += piece.size();
  const uint64_t most = std::min(options_.most_bytes_each, options_.most_bytes);
  if (draft.bytes > most) co_return fail(Code::kTooLarge, "an upload may have at most {} MiB", most / kMiB);
  if (draft.among.bytes > most) {
    co_return fail(Code::kExhausted, "uploads that are under way may have {} MiB together; try again",
                   most / kMiB);
  }
  arriving_bytes_ += charge_for(draft.bytes) - draft.charge;
  draft.charge = charge_for(draft.bytes);
  while (is_over_total()) {
    if (co_await evict_oldest(Time::max()) || !is_over_total()) continue;
    co_return fail(Code::kExhausted,
                   "the {} MiB for uploads are taken by those that are in use; try again later",
                   options_.most_bytes / kMiB);
  }
  co_return co_await workers_.run([&]() -> Result<> {
    if (options_.check_room) TRY(options_.check_room(piece.size()));
    draft.hash.add(piece);
    return write_all(draft.file, piece);
  });
}

Task<Result<>> Uploads::keep(Draft& draft, std::string name, Time now) {
  const Mutex::Lock lock = co_await naming_.lock();
  CO_TRY(co_await workers_.run([&] { return rename_durably(draft.path, directory_ / name); }));
  draft.file.reset();
  File& file = files_[name];
  stored_bytes_ += draft.charge - file.charge;
  file = {draft.charge, now};
  co_return Result<>{};
}

Task<> Uploads::discard(Path path) {
  const Result<> removed = co_await workers_.run([&] { return remove_tree(path); });
  if (!removed) log::warning("remove an upload: {}", removed.error().message);
}

// Says whether there was one that was last used by then, and is not held.
Task<bool> Uploads::evict_oldest(Time used_by) {
  const Mutex::Lock lock = co_await naming_.lock();
  auto oldest = files_.end();
  for (auto file = files_.begin(); file != files_.end(); ++file) {
    if (file->second.used_at > used_by || is_held(file->first)) continue;
    oldest = file;
    used_by = file->second.used_at;
  }
  if (oldest == files_.end()) co_return false;
  const auto evicted = files_.extract(oldest);
  stored_bytes_ -= evicted.mapped().charge;
  co_await discard(directory_ / evicted.key());
  co_return true;
}

Task<> Uploads::sweep() {
  std::erase_if(holds_, [](const auto& entry) { return entry.second.expired(); });
  while (co_await evict_oldest(is_over_total() ? Time::max() : clock_.now() - options_.lifetime)) {
  }
}

}  // namespace airlock::control
