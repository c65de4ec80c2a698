#include <cstdlib>

#include "snapshot/cached_blobs.h"
#include "snapshot/names.h"
#include "snapshot/records.h"

namespace airlock::snapshot {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void check(const ChunkRef& chunk) {
  require(uint64_t{chunk.place.offset} + chunk.place.length <= kMostPackBytes);
  require(chunk.place.length <= kWindowBytes + kBoxOverhead);
}

// Each record and name has one spelling, so what is taken must encode to the same bytes.
void decode(std::string_view bytes) {
  if (const auto head = decode_head(bytes)) require(encode_head(*head) == bytes);
  if (const auto index = decode_index(bytes)) {
    require(encode_index(*index) == bytes);
    for (const Group& group : *index) check(group.list);
  }
  if (const auto list = decode_list(bytes, kMostPartBytes / kGroupBytes - 1)) {
    require(encode_list(*list) == bytes && list->size() <= kGroupWindows);
    for (const Window& window : *list) {
      check(window.chunk);
      require(extents_of(window, window.listed).back().end() <= kMostPartBytes);
    }
  }
  if (const auto tenant = parse_key_name(bytes)) require(key_name(*tenant) == bytes);
  if (const auto snapshot = parse_manifest_name(bytes)) require(manifest_name(*snapshot) == bytes);
  if (const auto pack = parse_pack_name(bytes)) require(pack_name(pack->tenant, pack->id) == bytes);
  if (const auto snapshot = parse_tombstone_name(bytes)) {
    require(tombstone_name(*snapshot, Uuid::parse_hex(bytes.substr(bytes.rfind('.') + 1)).value()) == bytes);
  }
  if (const auto range = CachedRange::parse(bytes))
    require(range->file_name() == bytes && !bytes.contains('/'));
}

}  // namespace
}  // namespace airlock::snapshot

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  airlock::snapshot::decode({data, size});
  return 0;
}
