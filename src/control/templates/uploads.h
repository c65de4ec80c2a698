// The archives that builds are given: contexts and images. The host keeps them and never looks inside.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/files.h"
#include "base/loop.h"
#include "model/tenant.h"

namespace airlock::control {

// Gives the next piece, valid until the next call, and an empty one at the end.
using ByteSource = std::function<Task<Result<std::string_view>>()>;

// `bytes` must outlive it.
ByteSource source_of(std::string_view bytes);

struct UploadOptions {
  uint64_t most_bytes_each = 10 * kGiB;
  uint64_t most_bytes = 20 * kGiB;  // Of all tenants together. The least recently used make room.
  Duration lifetime = 7 * 24h;      // From its last use.

  // Fails unless the disk can spare this many bytes. It is called on a worker.
  std::function<Result<>(uint64_t)> check_room;
};

// A key is the tenant's own. It is either "sha256:" and the digest of the bytes, which is checked; or 1 to
// 128 letters, digits, '-' and '_', for a client that has its own idea of what is the same.
class Uploads {
 public:
  using Hold = std::shared_ptr<const void>;

  static constexpr size_t kMostArrivals = 256;  // Of one tenant at once.
  static constexpr Duration kLongestArrival = 6h;

  Uploads(const Executor& executor, Path directory, Clock& clock, UploadOptions options);

  // Counts as a use.
  Task<Result<bool>> has(TenantId tenant, std::string key);

  // Replaces what the key had, once all of it has come.
  Task<Result<>> put(TenantId tenant, std::string key, ByteSource source);

  // kNotFound, with words that say to upload it.
  Task<Result<ByteSource>> open(TenantId tenant, std::string key);

  // Whatever the key has, now or later, stays while this is held.
  Hold hold(const TenantId& tenant, const std::string& key);

  // Takes over what the last server left; removes those that have had their time; and ends its work.
  Task<Result<>> recover();
  Task<> sweep();
  Task<> shut_down() { return chores_.join(); }

 private:
  struct Draft;
  struct File {
    uint64_t charge = 0;  // In bytes.
    Time used_at;
  };
  struct Arrivals {
    size_t count = 0;
    uint64_t bytes = 0;
  };

  Task<Result<>> receive(Draft& draft, ByteSource source);
  Task<Result<>> append(Draft& draft, std::string_view piece);
  Task<Result<>> keep(Draft& draft, std::string name, Time now);
  Task<> discard(Path path);
  Task<bool> evict_oldest(Time used_by);
  bool is_held(const std::string& name) const;
  bool is_over_total() const { return stored_bytes_ + arriving_bytes_ > options_.most_bytes; }

  Path directory_;
  Clock& clock_;
  UploadOptions options_;
  std::map<std::string, File> files_;  // Both by the file's name.
  std::map<std::string, Hold::weak_type> holds_;
  uint64_t stored_bytes_ = 0;
  uint64_t arriving_bytes_ = 0;
  std::map<TenantId, Arrivals> arrivals_;
  Mutex naming_;  // Held while a name in the directory and `files_` change together.
  Workers workers_{2};
  TaskGroup chores_;
};

}  // namespace airlock::control
