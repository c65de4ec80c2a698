#include "vmm/insides.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "launcher/protocol.h"

namespace airlock::vmm {
namespace {

using enum launcher::Inside;

Result<std::string> read_whole(const Fd& file, size_t limit, std::string_view what) {
  std::string content;
  std::string buffer(64 * kKiB, '\0');
  while (content.size() <= limit) {
    const ssize_t count = ::pread(file.get(), buffer.data(), buffer.size(), std::ssize(content));
    if (count < 0) return errno_error("read the VMM's {}", what);
    if (count == 0) return content;
    content.append(buffer.data(), count);
  }
  return fail(Code::kTooLarge, "the VMM's {} is larger than {} bytes", what, limit);
}

// Takes a number in hex, and the character that ends it, off the front of `text`.
std::optional<uint64_t> take_hex(std::string_view& text) {
  uint64_t value = 0;
  const char* const last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, value, 16);
  if (error != std::errc{} || end == last) return std::nullopt;
  text = {end + 1, last};
  return value;
}

void skip_word(std::string_view& text) { text.remove_prefix(std::min(text.find(' '), text.size() - 1) + 1); }

Extent overlap(Extent a, Extent b) {
  const uint64_t begin = std::max(a.offset, b.offset);
  return {.offset = begin, .length = std::max(begin, std::min(a.end(), b.end())) - begin};
}

void add_overlaps(Extent range, const Extents& others, Extents& into) {
  auto other = std::ranges::upper_bound(others, range.offset, {}, &Extent::end);
  for (; other != others.end() && other->offset < range.end(); ++other) append(into, overlap(range, *other));
}

// Calls `move(address, skipped, length)` for the part of the range that lies in each region.
template <typename Move>
Result<> for_each_piece(const MemoryMap& map, Extent range, Move move) {
  uint64_t moved = 0;
  for (const Region& region : map) {
    const Extent piece = overlap(range, region.extent);
    if (piece.length == 0) continue;
    TRY(move(region.address + piece.offset - region.extent.offset, piece.offset - range.offset,
             piece.length));
    moved += piece.length;
  }
  if (moved != range.length) return fail(Code::kInvalid, "offset {} is past the guest's memory", range.end());
  return {};
}

}  // namespace

Result<std::vector<Mapping>> parse_mappings(std::string_view text) {
  std::vector<Mapping> mappings;
  for (std::string_view line : split(text, '\n')) {
    if (line.empty()) continue;
    const auto begin = take_hex(line);
    const auto end = take_hex(line);
    if (!line.empty()) skip_word(line);  // The permissions.
    const auto offset = take_hex(line);
    for (int field = 0; field < 2 && !line.empty(); ++field) skip_word(line);  // The device and the inode.
    const uint64_t floor = mappings.empty() ? 0 : mappings.back().address + mappings.back().length;
    if (!begin || !end || !offset || *end <= *begin) return fail(Code::kInternal, "a mapping makes no sense");
    if (*begin < floor) continue;  // The list is read in pieces, and the process may change it in between.
    mappings.push_back(
        {.address = *begin, .length = *end - *begin, .offset = *offset, .name = std::string{trim(line)}});
  }
  return mappings;
}

Result<Duration> parse_cpu_time(std::string_view text) {
  constexpr size_t kUserTime = 12;  // Counted from the process's name, which may hold anything.
  constexpr Duration kTick = 10ms;
  const auto fields = split(text.substr(text.rfind(')') + 1), ' ');
  if (fields.size() > kUserTime + 1) {
    const auto user = parse_number<uint64_t>(fields[kUserTime]);
    const auto system = parse_number<uint64_t>(fields[kUserTime + 1]);
    if (user && system && std::max(*user, *system) < Duration::max() / kTick / 2) {
      return static_cast<int64_t>(*user + *system) * kTick;
    }
  }
  return fail(Code::kInternal, "the VMM's CPU time makes no sense");
}

Result<> Insides::write_state(std::string_view state) const {
  if (::ftruncate(files_[kStateFile].get(), 0) < 0) return errno_error("empty the VMM's state file");
  return write_at(files_[kStateFile], 0, state);
}

Result<std::string> Insides::read_state() const {
  TRY(std::string state, read_whole(files_[kStateFile], kMostStateBytes, "device state"));
  if (state.empty()) return fail(Code::kInternal, "the VMM saved no device state");
  return state;
}

Result<std::vector<Mapping>> Insides::mappings() const {
  TRY(const std::string text, read_whole(files_[kMappings], 16 * kMiB, "list of mappings"));
  return parse_mappings(text);
}

Result<MemoryMap> Insides::locate(std::string_view name) const {
  TRY(auto found, mappings());
  std::erase_if(found, [&](const Mapping& mapping) { return !mapping.name.contains(name); });
  std::ranges::sort(found, {}, &Mapping::offset);
  MemoryMap map;
  uint64_t covered = 0;
  for (const Mapping& mapping : found) {
    if (mapping.offset != covered) break;
    map.push_back({.address = mapping.address, .extent = {.offset = covered, .length = mapping.length}});
    covered += mapping.length;
  }
  if (covered != size_ || map.size() != found.size()) {
    return fail(Code::kUnsupported, "the VMM does not map its guest's memory as expected");
  }
  return map;
}

Result<> Insides::add_copied_pages(const Region& region, Extents& pages) const {
  constexpr uint64_t kPresentOrSwapped = 3ULL << 62;
  constexpr uint64_t kOfAFile = 1ULL << 61;
  std::vector<uint64_t> entries;
  const uint64_t count = region.extent.length / kPageBytes;
  for (uint64_t first = 0; first < count; first += entries.size()) {
    entries.resize(std::min<uint64_t>(count - first, 16 * 1024));
    TRY(read_at(files_[kPageMap], (region.address / kPageBytes + first) * sizeof(uint64_t),
                {reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(uint64_t)}));
    for (size_t i = 0; i < entries.size(); ++i) {
      if ((entries[i] & kPresentOrSwapped) == 0 || (entries[i] & kOfAFile) != 0) continue;
      append(pages, {.offset = region.extent.offset + (first + i) * kPageBytes, .length = kPageBytes});
    }
  }
  return {};
}

Result<Extents> Insides::data_in_file() const {
  TRY(const Extents data, data_extents(files_[kMemoryFile]));
  Extents within;
  add_overlaps({.offset = 0, .length = size_}, data, within);
  return within;
}

Result<Extents> Insides::changes(const MemoryMap& map) const {
  if (map.empty()) return data_in_file();
  TRY(const auto all, mappings());
  Extents copied;
  Extents freed;
  for (const Region& region : map) {
    TRY(add_copied_pages(region, copied));
    for (const Mapping& mapping : all) {
      const Extent part = overlap({mapping.address, mapping.length}, {region.address, region.extent.length});
      if (part.length == 0 || !mapping.name.empty()) continue;
      append(freed, {.offset = part.offset - region.address + region.extent.offset, .length = part.length});
    }
  }
  if (freed.empty()) return copied;

  // Firecracker maps zeros over what its guest frees. That is a change wherever the file has data.
  TRY(const Extents data, data_in_file());
  Extents zeroed;
  for (const Extent& range : freed) add_overlaps(range, data, zeroed);
  return united(copied, zeroed);
}

Result<> Insides::read(const MemoryMap& map, uint64_t offset, std::span<char> buffer) const {
  if (map.empty()) return read_at(files_[kMemoryFile], offset, buffer);
  return for_each_piece(map, {offset, buffer.size()}, [&](uint64_t address, size_t skipped, size_t length) {
    return read_at(files_[kAddressSpace], address, buffer.subspan(skipped, length));
  });
}

Result<> Insides::write(const MemoryMap& map, uint64_t offset, std::string_view data) const {
  return for_each_piece(map, {offset, data.size()}, [&](uint64_t address, size_t skipped, size_t length) {
    return write_at(files_[kAddressSpace], address, data.substr(skipped, length));
  });
}

Result<Duration> Insides::cpu_time() const {
  TRY(const std::string text, read_whole(files_[kUsage], 4 * kKiB, "CPU time"));
  return parse_cpu_time(text);
}

}  // namespace airlock::vmm
