#include "snapshot/records.h"

#include "snapshot/fields.h"

namespace airlock::snapshot {
namespace {

// Which of its optional fields a head has.
constexpr uint8_t kHasMemory = 1;
constexpr uint8_t kHasRelease = 2;

void put_ref(std::string& out, const ChunkRef& ref) {
  put_fields(out, ref.place.pack.bytes, ref.place.offset, ref.place.length, ref.id);
}

bool take_ref(FieldReader& in, ChunkRef& ref) {
  Place& place = ref.place;
  return in.take(place.pack.bytes, place.offset, place.length, ref.id) && place.length > kBoxOverhead &&
         place.length <= kWindowBytes + kBoxOverhead && place.offset <= kMostPackBytes - place.length;
}

bool take_memory(FieldReader& in, Description::Memory& memory) {
  VmmIdentity& vmm = memory.vmm;
  std::string isolation;
  if (!in.take(memory.base, isolation, vmm.version, vmm.build, vmm.machine, vmm.host)) return false;
  const auto level = parse_isolation(isolation);
  if (level) vmm.isolation = *level;
  return level.has_value();
}

}  // namespace

Extents extents_of(const Window& window, uint16_t mask) {
  Extents runs;
  for (uint32_t page = 0; page < kWindowPages; ++page) {
    if ((mask >> page & 1) != 0) append(runs, {window.offset() + page * kPageBytes, kPageBytes});
  }
  return runs;
}

std::string encode_head(const Head& head) {
  const Description& about = head.description;
  std::string out;
  put_fields(out, about.sandbox.uuid.bytes, about.resources.vcpu, about.resources.memory_mib,
             about.resources.disk_mib, about.kernel, about.initramfs, about.layer,
             static_cast<uint8_t>((about.memory ? kHasMemory : 0) | (about.release ? kHasRelease : 0)));
  if (about.release) put_field(out, about.release->uuid.bytes);
  if (about.memory) {
    const VmmIdentity& vmm = about.memory->vmm;
    put_fields(out, about.memory->base, name_of(vmm.isolation), vmm.version, vmm.build, vmm.machine,
               vmm.host);
  }
  for (const PackInfo& pack : head.packs) put_fields(out, pack.id.bytes, pack.size);
  return out;
}

std::optional<Head> decode_head(std::string_view bytes) {
  FieldReader in{bytes};
  Head head;
  Description& about = head.description;
  uint8_t flags = 0;
  if (!in.take(about.sandbox.uuid.bytes, about.resources.vcpu, about.resources.memory_mib,
               about.resources.disk_mib, about.kernel, about.initramfs, about.layer, flags) ||
      flags > (kHasMemory | kHasRelease)) {
    return std::nullopt;
  }
  if ((flags & kHasRelease) != 0 && !in.take(about.release.emplace().uuid.bytes)) return std::nullopt;
  if ((flags & kHasMemory) != 0) {
    about.memory = Description::Memory{};
    if (!take_memory(in, *about.memory)) return std::nullopt;
  }
  while (!in.at_end()) {
    PackInfo& pack = head.packs.emplace_back();
    if (!in.take(pack.id.bytes, pack.size) || pack.size > kMostPackBytes) return std::nullopt;
  }
  return head;
}

std::string encode_index(const Index& index) {
  std::string out;
  for (const Group& group : index) {
    put_field(out, group.number);
    put_ref(out, group.list);
  }
  return out;
}

std::optional<Index> decode_index(std::string_view bytes) {
  Index index;
  for (FieldReader in{bytes}; !in.at_end();) {
    Group group;
    if (!in.take(group.number) || !take_ref(in, group.list)) return std::nullopt;
    if (group.number >= kMostPartBytes / kGroupBytes) return std::nullopt;
    if (!index.empty() && group.number <= index.back().number) return std::nullopt;
    index.push_back(group);
  }
  return index;
}

std::string encode_list(std::span<const Window> windows) {
  std::string out;
  for (const Window& window : windows) {
    put_fields(out, static_cast<uint16_t>(window.number % kGroupWindows), window.listed, window.stored);
    if (window.stored != 0) put_ref(out, window.chunk);
  }
  return out;
}

std::optional<std::vector<Window>> decode_list(std::string_view bytes, uint32_t group) {
  std::vector<Window> windows;
  for (FieldReader in{bytes}; !in.at_end();) {
    Window window;
    uint16_t within = 0;
    if (!in.take(within, window.listed, window.stored) || within >= kGroupWindows) return std::nullopt;
    window.number = group * kGroupWindows + within;
    if (!windows.empty() && window.number <= windows.back().number) return std::nullopt;
    if (window.listed == 0 || (window.stored & ~window.listed) != 0) return std::nullopt;
    if (window.stored != 0 && !take_ref(in, window.chunk)) return std::nullopt;
    windows.push_back(window);
  }
  return windows;
}

}  // namespace airlock::snapshot
