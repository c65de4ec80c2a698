// Turns content into stored chunks, writing as few as it can.
#pragma once

#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory_resource>
#include <unordered_map>

#include "snapshot/packs.h"
#include "snapshot/tuning.h"

namespace airlock::snapshot {

// Each part has its own, so that no pack serves both the disk and the memory.
class ChunkWriter {
 public:
  // Gives item `index`, perhaps in `buffer`, which has room for any chunk. May be asked twice.
  using Load = std::function<Result<std::string_view>(size_t index, std::span<char> buffer)>;

  // The caller keeps `old_packs` pinned. New ones are added to `hold`.
  ChunkWriter(const Vault& vault, Pins::Hold& hold, const Tuning& tuning,
              std::span<const PackInfo> old_packs);

  // Names a chunk in one of the old packs, which may be used if it proves intact.
  void offer(const ChunkRef& chunk);

  // Gives a chunk for each item, and a blank for an empty one. `bytes` is about their total size.
  Result<std::vector<ChunkRef>> write(size_t count, uint64_t bytes, const Load& load);

  // Frees all that it knows of single chunks, offered or written.
  void forget();

  // Stores the packs that it was filling, but for small ones, which it adds to `unstored`.
  Result<> finish(std::vector<Blob>& unstored);

  std::vector<PackInfo> new_packs() const;
  std::vector<PackInfo> reused_packs() const;

 private:
  struct Known {
    ChunkRef chunk;
    bool claimed = false;  // Some item has this content, and its thread sees to the chunk.
  };
  struct Wanted {
    size_t index;
    Known* known;
  };
  struct OldPack {
    uint64_t size = 0;
    uint64_t used = 0;
    bool is_stored = false;  // In shared blobs: it was found there, with its size.

    bool is_worth_keeping() const;
  };
  struct Worker {
    Worker(const Vault& vault, Pins::Hold& hold, size_t pack_bytes)
        : writer{vault, hold, pack_bytes}, reader{vault} {}

    PackWriter writer;
    PackReader reader;
    std::string buffer = std::string(kWindowBytes, '\0');
  };
  struct FirstBytes {
    size_t operator()(const ChunkId& id) const noexcept {
      size_t hash = 0;
      std::memcpy(&hash, id.data(), sizeof hash);
      return hash;
    }
  };
  // In a few large blocks, which go back to the system when they are freed.
  struct Table {
    std::pmr::monotonic_buffer_resource memory;
    std::pmr::unordered_map<ChunkId, Known, FirstBytes> chunks{&memory};
  };

  size_t hire(uint64_t bytes);
  Result<> look_for_old_packs();
  Result<> reuse_or_write(std::vector<Wanted> wanted, size_t threads, const Load& load);

  const Vault& vault_;
  Pins::Hold& hold_;
  const Tuning tuning_;
  std::map<PackId, OldPack> old_packs_;
  std::unique_ptr<Table> table_ = std::make_unique<Table>();
  std::deque<Worker> workers_;
};

}  // namespace airlock::snapshot
