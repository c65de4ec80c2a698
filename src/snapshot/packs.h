// A pack is a blob of chunks' boxes, end to end. Each of these classes is for one thread at a time.
#pragma once

#include <span>

#include "snapshot/keys.h"
#include "snapshot/pins.h"
#include "snapshot/records.h"

namespace airlock::snapshot {

ChunkId chunk_id(const Vault& vault, std::string_view content);

class PackWriter {
 public:
  // Adds each pack to `hold` before it is stored.
  PackWriter(const Vault& vault, Pins::Hold& hold, size_t pack_bytes);

  // Stores the pack that it was filling, if this would not fit.
  Result<Place> add(const ChunkId& id, std::string_view content);

  size_t unstored_bytes() const { return pack_.content.size(); }

  // Both end the pack that it was filling: the first stores it, and the second leaves that to the caller.
  Result<> flush();
  void hand_over(std::vector<Blob>& blobs);

  const std::vector<PackInfo>& packs() const { return packs_; }

 private:
  const Vault& vault_;
  Pins::Hold& hold_;
  const size_t pack_bytes_;
  Boxer boxer_;
  Blob pack_;
  std::vector<PackInfo> packs_;
};

// Widens `range` to cover `next`, if one get should fetch both: it lies right behind or, in shared blobs,
// nearly so.
bool widen(Place& range, const Place& next, const Vault& vault);

// Each call is about the first of `chunks`. Those after it are fetched with it, as far as widen() allows.
class PackReader {
 public:
  explicit PackReader(const Vault& vault) : vault_{vault} {}

  // The content lasts until the next call. Never gives kNotFound.
  Result<std::string_view> read(std::span<const ChunkRef> chunks);

  bool is_intact(std::span<const ChunkRef> chunks);

  Result<std::vector<Window>> read_list(std::span<const ChunkRef> chunks, uint32_t group);

 private:
  Result<std::string_view> read_once(std::span<const ChunkRef> chunks);
  Result<std::string_view> fetch(std::span<const ChunkRef> chunks);

  const Vault& vault_;
  Boxer boxer_;
  std::string buffer_;
  Place fetched_;  // What the buffer holds.
};

}  // namespace airlock::snapshot
