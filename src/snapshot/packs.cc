#include "snapshot/packs.h"

#include "snapshot/fields.h"
#include "snapshot/names.h"

namespace airlock::snapshot {
namespace {

constexpr uint32_t kMostGetBytes = 2 * kMiB;
constexpr uint32_t kMostGapBytes = 32 * kKiB;  // Cheaper to fetch and drop than another request is.

// A pack's id is random and it is written once, so no two boxes have one key.
Key chunk_key(const Vault& vault, const ChunkRef& chunk) {
  std::string context;
  put_fields(context, chunk.place.pack.bytes, chunk.place.offset, chunk.id);
  return keyed_hash(view_of(vault.key), "chunk", context);
}

}  // namespace

ChunkId chunk_id(const Vault& vault, std::string_view content) {
  return keyed_hash(view_of(vault.key), "id", content);
}

PackWriter::PackWriter(const Vault& vault, Pins::Hold& hold, size_t pack_bytes)
    : vault_{vault}, hold_{hold}, pack_bytes_{std::min(pack_bytes, kMostPackBytes)} {}

Result<Place> PackWriter::add(const ChunkId& id, std::string_view content) {
  std::string& bytes = pack_.content;
  if (bytes.size() + content.size() + kBoxOverhead > pack_bytes_) TRY(flush());
  if (bytes.empty()) {
    packs_.push_back({.id = PackId::random()});
    hold_.add(packs_.back().id);
    pack_.name = pack_name(vault_.tenant, packs_.back().id);
    bytes.reserve(pack_bytes_);
  }
  PackInfo& pack = packs_.back();
  Place place{.pack = pack.id, .offset = pack.size};
  boxer_.seal(chunk_key(vault_, {place, id}), content, bytes);
  pack.size = static_cast<uint32_t>(bytes.size());
  place.length = pack.size - place.offset;
  return place;
}

Result<> PackWriter::flush() {
  if (pack_.content.empty()) return {};
  TRY(vault_.blobs->put({&pack_, 1}));
  pack_.content.clear();
  return {};
}

void PackWriter::hand_over(std::vector<Blob>& blobs) {
  if (pack_.content.empty()) return;
  blobs.push_back(pack_);  // A copy, as the buffer may be far larger than what it holds.
  pack_.content.clear();
}

bool widen(Place& range, const Place& next, const Vault& vault) {
  if (next.pack != range.pack || next.offset < range.offset) return false;
  const uint32_t start = next.offset - range.offset;
  if (start > range.length + (vault.is_shared ? kMostGapBytes : 0) || start + next.length > kMostGetBytes) {
    return false;
  }
  range.length = std::max(range.length, start + next.length);
  return true;
}

Result<std::string_view> PackReader::read(std::span<const ChunkRef> chunks) {
  auto content = read_once(chunks);
  if (content || is_outage(content.error()) || &vault_.blobs->uncached() == vault_.blobs) return content;
  // Perhaps only the cache's copy is damaged.
  vault_.blobs->forget(pack_name(vault_.tenant, chunks.front().place.pack));
  fetched_ = {};
  return read_once(chunks);
}

Result<std::string_view> PackReader::read_once(std::span<const ChunkRef> chunks) {
  TRY(const std::string_view box, fetch(chunks));
  const ChunkRef& chunk = chunks.front();
  auto content = boxer_.open(chunk_key(vault_, chunk), box, kWindowBytes);
  if (content) return content;
  return fail(Code::kInternal, "the chunk at byte {} of {} {}", chunk.place.offset,
              pack_name(vault_.tenant, chunk.place.pack), content.error().message);
}

bool PackReader::is_intact(std::span<const ChunkRef> chunks) {
  const auto box = fetch(chunks);
  return box && boxer_.is_authentic(chunk_key(vault_, chunks.front()), *box);
}

Result<std::vector<Window>> PackReader::read_list(std::span<const ChunkRef> chunks, uint32_t group) {
  TRY(const std::string_view bytes, read(chunks));
  auto windows = decode_list(bytes, group);
  if (!windows) return fail(Code::kInternal, "the list of group {} is malformed", group);
  return *std::move(windows);
}

Result<std::string_view> PackReader::fetch(std::span<const ChunkRef> chunks) {
  const Place& place = chunks.front().place;
  if (place.pack != fetched_.pack || place.offset < fetched_.offset ||
      place.offset + place.length > fetched_.offset + fetched_.length) {
    Place range = place;
    for (const ChunkRef& next : chunks) {
      if (!widen(range, next.place, vault_)) break;
    }
    const uint32_t length = range.length;
    if (buffer_.size() < length) buffer_.resize(length);
    fetched_ = {};
    const std::string name = pack_name(vault_.tenant, place.pack);
    const auto count = vault_.blobs->get(name, place.offset, {buffer_.data(), length});
    if (!count && count.error().code == Code::kNotFound) return fail(Code::kInternal, "{} is missing", name);
    if (!count) return Failure{count.error()};
    if (*count < place.length) return fail(Code::kInternal, "{} is truncated", name);
    fetched_ = {.pack = place.pack, .offset = place.offset, .length = static_cast<uint32_t>(*count)};
  }
  return std::string_view{buffer_}.substr(place.offset - fetched_.offset, place.length);
}

}  // namespace airlock::snapshot
