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

class Sections {
 public:
  Sections(const Vault& vault, const SnapshotId& id)
      : vault_{vault}, id_{id}, name_{manifest_name({vault.tenant, id})} {}

  // Comes first.
  Result<Head> head() {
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
    std::string bytes(length, '\0');
    TRY(const size_t count, vault_.blobs->get(name_, offset, bytes));
    bytes.resize(count);
    return bytes;
  }

  const Vault& vault_;
  const SnapshotId id_;
  const std::string name_;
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

Result<Head> read_head(const Vault& vault, const SnapshotId& id) { return Sections{vault, id}.head(); }

Result<Manifest> read_manifest(const Vault& vault, const SnapshotId& id) {
  Sections sections{vault, id};
  TRY(Head head, sections.head());
  return Manifest{.head = std::move(head),
                  .disk = sections.decoded(kDisk, decode_index),
                  .memory = sections.decoded(kMemory, decode_index),
                  .device_state = sections.content(kDeviceState)};
}

}  // namespace airlock::snapshot
