#include "snapshot/manifest.h"

#include "snapshot/names.h"
#include "snapshot/preamble.h"

namespace airlock::snapshot {
namespace {

constexpr std::string_view kMagic = "AIRLOCKM";

enum Section : uint8_t { kHead, kDisk, kMemory, kDeviceState, kSections };

constexpr std::array<std::string_view, kSections> kSectionNames{
    "the manifest's head", "the manifest's disk index", "the manifest's memory index",
    "the manifest's device state"};
constexpr size_t kFrontBytes = kPreambleBytes + kSections * sizeof(uint32_t);

Key section_key(const Vault& vault, const SnapshotId& id, std::string_view front, uint8_t section) {
  std::string context{front.substr(0, kPreambleBytes)};
  put_fields(context, id.uuid.bytes, section);
  return keyed_hash(view_of(vault.key), "manifest", context);
}

// Where the first `count` sections end, as far as the lengths are there and plausible.
size_t end_of_sections(std::string_view start, int count) {
  size_t end = kFrontBytes;
  FieldReader lengths{start.substr(std::min(kPreambleBytes, start.size()))};
  uint32_t length = 0;
  while (count-- > 0 && lengths.take(length) && length <= kMostSectionBytes + kBoxOverhead) end += length;
  return end;
}

// Gives the first `count` sections out of one get: that saves round trips, and another process may replace
// the manifest between two.
Result<std::string> read_at_once(Blobs& blobs, const std::string& name, int count) {
  std::string bytes(count == 1 ? 16 * kKiB : 512 * kKiB, '\0');
  while (true) {  // Each turn asks for more, and end_of_sections() is bounded.
    TRY(const size_t size, blobs.get(name, 0, bytes));
    const size_t end = end_of_sections({bytes.data(), size}, count);
    if (size < bytes.size() || end <= size) {
      bytes.resize(std::min(size, end));
      return bytes;
    }
    bytes.resize(std::max(end, 2 * size));
  }
}

class Sections {
 public:
  Sections(const Vault& vault, const SnapshotId& id, std::string name)
      : vault_{vault}, id_{id}, name_{std::move(name)} {}

  // Comes first. Only the first `count` sections will be asked for.
  Result<Head> head(int count) {
    if (vault_.is_shared) {
      TRY(fetched_, read_at_once(*vault_.blobs, name_, count));
    }
    TRY(front_, get(0, kFrontBytes));
    TRY(check_preamble(front_, kMagic, kFrontBytes, "the manifest"));
    return decoded(kHead, decode_head);
  }

  Result<std::string> content(Section section) {
    const std::string_view what = kSectionNames.at(section);
    FieldReader lengths{std::string_view{front_}.substr(kPreambleBytes)};
    uint64_t offset = kFrontBytes;
    uint32_t length = 0;
    for (int i = 0; i <= section; ++i) {
      offset += length;
      if (!lengths.take(length) || length > kMostSectionBytes + kBoxOverhead) {
        return fail(Code::kInternal, "{} is corrupt: it is too long", what);
      }
    }
    TRY(const std::string box, get(offset, length));
    if (box.size() < length) return fail(Code::kInternal, "{} is truncated", what);
    const auto opened = boxer_.open(section_key(vault_, id_, front_, section), box, kMostSectionBytes);
    if (!opened) return fail(Code::kInternal, "{} {}", what, opened.error().message);
    return std::string{*opened};
  }

  template <typename Record>
  Result<Record> decoded(Section section, std::optional<Record> (*decode)(std::string_view)) {
    TRY(const std::string bytes, content(section));
    auto record = decode(bytes);
    if (!record) return fail(Code::kInternal, "{} is malformed", kSectionNames.at(section));
    return *std::move(record);
  }

 private:
  Result<std::string> get(uint64_t offset, size_t length) {
    if (fetched_) return fetched_->substr(std::min(offset, fetched_->size()), length);
    std::string bytes(length, '\0');
    TRY(const size_t count, vault_.blobs->get(name_, offset, bytes));
    bytes.resize(count);
    return bytes;
  }

  const Vault& vault_;
  const SnapshotId id_;
  const std::string name_;
  std::optional<std::string> fetched_;
  std::string front_;
  Boxer boxer_;
};

}  // namespace

Result<Blob> seal_manifest(const Vault& vault, const SnapshotId& id, const Head& head, const Index& disk,
                           const Index& memory, std::string_view device_state) {
  const std::array records{encode_head(head), encode_index(disk), encode_index(memory)};
  const std::array<std::string_view, kSections> contents{records[kHead], records[kDisk], records[kMemory],
                                                         device_state};
  std::string front = make_preamble(kMagic, head.description.release ? kVersionWithRelease : kFirstVersion);
  std::string boxes;
  Boxer boxer;
  for (uint8_t section = 0; section < kSections; ++section) {
    if (contents.at(section).size() > kMostSectionBytes) {
      return fail(Code::kTooLarge, "{} would be larger than {} bytes", kSectionNames.at(section),
                  kMostSectionBytes);
    }
    const size_t before = boxes.size();
    boxer.seal(section_key(vault, id, front, section), contents.at(section), boxes);
    put_field(front, static_cast<uint32_t>(boxes.size() - before));
  }
  return Blob{.name = manifest_name({vault.tenant, id}), .content = front + boxes};
}

Result<Head> read_head(const Vault& vault, const SnapshotId& id) {
  return read_head(vault, id, manifest_name({vault.tenant, id}));
}

Result<Head> read_head(const Vault& vault, const SnapshotId& id, const std::string& blob) {
  return Sections{vault, id, blob}.head(1);
}

Result<std::string> read_sealed_head(Blobs& blobs, const std::string& blob) {
  return read_at_once(blobs, blob, 1);
}

Result<Manifest> read_manifest(const Vault& vault, const SnapshotId& id) {
  Sections sections{vault, id, manifest_name({vault.tenant, id})};
  TRY(Head head, sections.head(kSections));
  return Manifest{.head = std::move(head),
                  .disk = sections.decoded(kDisk, decode_index),
                  .memory = sections.decoded(kMemory, decode_index),
                  .device_state = sections.content(kDeviceState)};
}

}  // namespace airlock::snapshot
