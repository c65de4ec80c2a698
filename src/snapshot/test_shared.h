// Blobs in memory, on a clock that the test moves, for several stores to share.
#pragma once

#include "snapshot/test_rig.h"

namespace airlock::snapshot {

inline constexpr Tuning kShared{.is_shared = true};

class MemoryBlobs final : public Blobs {
 public:
  struct Traffic {
    size_t gets = 0;
    uint64_t got_bytes = 0;
    size_t listed = 0;  // Names, not calls.
    size_t sizes = 0;
  };

  Result<> put(std::span<const Blob> blobs) override {
    for (const Blob& blob : blobs) {
      TRY(pass(Step::kPut, blob.name));
      {
        const std::scoped_lock lock{mutex_};
        if (!kept.try_emplace(blob.name, blob.content, now, ++serial_).second) {
          return fail(Code::kAlreadyExists, "{} exists", blob.name);
        }
      }
      TRY(pass(Step::kStored, blob.name));
    }
    return {};
  }

  Result<size_t> get(const std::string& name, uint64_t offset, std::span<char> buffer) override {
    TRY(pass(Step::kGet, name));
    const std::scoped_lock lock{mutex_};
    ++traffic.gets;
    if (!kept.contains(name)) return fail(Code::kNotFound, "{} is missing", name);
    const std::string& content = kept.at(name).content;
    const size_t count = content.copy(buffer.data(), buffer.size(), std::min(offset, content.size()));
    traffic.got_bytes += count;
    return count;
  }

  // As bad as a listing in pages can be: it has only the blobs that were there from its start to its end.
  Result<std::vector<BlobInfo>> describe(std::string_view prefix, size_t most) override {
    std::unique_lock lock{mutex_};
    const uint64_t newest = serial_;
    lock.unlock();
    TRY(pass(Step::kList, prefix));
    lock.lock();
    std::map<uint64_t, BlobInfo> by_serial;  // Names are random, and a seed must replay.
    for (const auto& [name, blob] : kept) {
      if (!name.starts_with(prefix) || blob.serial > newest) continue;
      by_serial[blob.serial] = {name, blob.content.size(), blob.stored_at, std::to_string(blob.serial)};
    }
    std::vector<BlobInfo> blobs;
    for (const auto& [serial, blob] : by_serial) {
      if (blobs.size() < most) blobs.push_back(blob);
    }
    traffic.listed += blobs.size();
    return blobs;
  }

  Result<std::vector<std::string>> list(std::string_view prefix) override {
    TRY(const auto blobs, describe(prefix, SIZE_MAX));
    std::vector<std::string> names(blobs.size());
    std::ranges::transform(blobs, names.begin(), &BlobInfo::name);
    return names;
  }

  Result<uint64_t> size_of(const std::string& name) override {
    TRY(pass(Step::kGet, name));
    const std::scoped_lock lock{mutex_};
    ++traffic.sizes;
    return kept.contains(name) ? kept.at(name).content.size() : 0;
  }

  Result<uint64_t> remove(std::span<const std::string> names) override {
    uint64_t freed = 0;
    for (const std::string& name : names) {
      TRY(pass(Step::kRemove, name));
      const std::scoped_lock lock{mutex_};
      if (const auto gone = kept.extract(name)) freed += gone.mapped().content.size();
    }
    return freed;
  }

  Result<uint64_t> sweep() override { return 0; }

  struct Kept {
    std::string content;
    Time stored_at;
    uint64_t serial = 0;
  };

  // For the test, while no call is under way on another thread.
  std::map<std::string, Kept> kept;
  Time now{std::chrono::sys_days{std::chrono::January / 1 / 2001}};  // Far from the stores' own.
  Hook hook;
  Traffic traffic;

 private:
  Result<> pass(Step step, std::string_view name) const { return hook ? hook(step, name) : Result<>{}; }

  std::mutex mutex_;
  uint64_t serial_ = 0;
};

// One process's store.
struct Member {
  explicit Member(std::shared_ptr<Blobs> blobs, Tuning tuning = kShared)
      : store{std::move(blobs), std::string(kMasterKeyBytes, 'm'), tuning} {}

  StoredSnapshot add(const Model& model, std::optional<SnapshotId> like = {}) {
    StoredSnapshot name = new_name();
    must(store.save(name, model.contents(), like));
    return name;
  }

  Result<Model> load(const StoredSnapshot& name) {
    TRY(const auto reader, store.open(name));
    return read_model(*reader);
  }

  Store store;
};

}  // namespace airlock::snapshot
