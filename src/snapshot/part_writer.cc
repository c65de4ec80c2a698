#include "snapshot/part_writer.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "snapshot/chunk_writer.h"

namespace airlock::snapshot {
namespace {

uint64_t bytes_of(uint16_t mask) { return std::popcount(mask) * kPageBytes; }

// Every group that has pages now or had them in `old`, with its old entry if it has one.
std::map<uint32_t, const Group*> groups_of(const Extents& extents, const Index& old) {
  std::map<uint32_t, const Group*> groups;
  for (const Group& group : old) groups[group.number] = &group;
  for (const Extent& extent : extents) {
    for (uint64_t group = extent.offset / kGroupBytes; group * kGroupBytes < extent.end(); ++group) {
      groups.try_emplace(static_cast<uint32_t>(group), nullptr);
    }
  }
  return groups;
}

void append_windows(std::vector<Window>& windows, const Extents& extents, uint32_t group) {
  const uint64_t begin = group * kGroupBytes;
  const uint64_t end = begin + kGroupBytes;
  for (auto extent = std::ranges::upper_bound(extents, begin, {}, &Extent::end);
       extent != extents.end() && extent->offset < end; ++extent) {
    for (uint64_t at = std::max(begin, extent->offset); at < std::min(end, extent->end()); at += kPageBytes) {
      const auto number = static_cast<uint32_t>(at / kWindowBytes);
      if (windows.empty() || windows.back().number != number) windows.push_back({.number = number});
      windows.back().listed |= 1U << (at % kWindowBytes / kPageBytes);
    }
  }
}

// Gives the window's chunk, and notes which pages are in it.
Result<std::string_view> load_window(const Source& source, Window& window, std::span<char> buffer) {
  size_t size = 0;
  window.stored = 0;
  for (const Extent& run : extents_of(window, window.listed)) {
    const std::span<char> pages = buffer.subspan(size, run.length);
    TRY(source.read(run.offset, pages));
    for (size_t at = 0; at < pages.size(); at += kPageBytes) {
      if (is_zeros({&pages[at], kPageBytes})) continue;
      if (&pages[at] != &buffer[size]) std::memcpy(&buffer[size], &pages[at], kPageBytes);
      size += kPageBytes;
      window.stored |= 1U << ((run.offset + at - window.offset()) / kPageBytes);
    }
  }
  return std::string_view{buffer.data(), size};
}

Result<> write_data(ChunkWriter& chunks, const Source& source, std::vector<Window>& windows) {
  uint64_t bytes = 0;
  for (const Window& window : windows) bytes += bytes_of(window.listed);
  const auto load = [&](size_t i, std::span<char> buffer) { return load_window(source, windows[i], buffer); };
  TRY(const auto written, chunks.write(windows.size(), bytes, load));
  for (size_t i = 0; i < windows.size(); ++i) windows[i].chunk = written[i];
  return {};
}

// A list is a chunk like any other, so a group that has not changed costs only its entry in the index.
Result<> write_lists(ChunkWriter& chunks, std::span<const Window> windows, Index& index) {
  const auto group_of = [](const Window& window) { return window.number / kGroupWindows; };
  std::vector<std::span<const Window>> lists;
  while (!windows.empty()) {
    const size_t count =
        std::ranges::upper_bound(windows, group_of(windows.front()), {}, group_of) - windows.begin();
    lists.push_back(windows.first(count));
    windows = windows.subspan(count);
  }
  const auto load = [&](size_t i, std::span<char> buffer) -> Result<std::string_view> {
    return std::string_view{buffer.data(), encode_list(lists[i]).copy(buffer.data(), buffer.size())};
  };
  TRY(const auto written, chunks.write(lists.size(), 0, load));
  for (size_t i = 0; i < lists.size(); ++i) index.push_back({group_of(lists[i].front()), written[i]});
  return {};
}

Result<> write_round(ChunkWriter& chunks, Part part, const Source& source, std::vector<Window> windows,
                     WrittenPart& written) {
  TRY(write_data(chunks, source, windows));
  if (part == Part::kDisk) {
    for (Window& window : windows) window.listed = window.stored;
    std::erase_if(windows, [](const Window& window) { return window.listed == 0; });
  }
  for (const Window& window : windows) written.logical_bytes += bytes_of(window.listed);
  TRY(write_lists(chunks, windows, written.index));
  chunks.forget();
  return {};
}

// Gives the count of its windows. A list that cannot be read only means that there is more to write.
Result<size_t> offer_group(ChunkWriter& chunks, PackReader& reader, const Group& group) {
  const auto windows = reader.read_list({&group.list, 1}, group.number);
  if (!windows && is_outage(windows.error())) return Failure{windows.error()};
  if (!windows) return 0;
  chunks.offer(group.list);
  for (const Window& window : *windows) {
    if (window.stored != 0) chunks.offer(window.chunk);
  }
  return windows->size();
}

}  // namespace

Result<WrittenPart> write_part(const Vault& vault, Pins::Hold& hold, const Tuning& tuning, Part part,
                               const Source& source, const Manifest* like) {
  WrittenPart written;
  if (source.extents.empty()) return written;

  Index old;
  std::span<const PackInfo> old_packs;
  if (like != nullptr) {
    old = (part == Part::kDisk ? like->disk : like->memory).value_or(Index{});
    old_packs = like->head.packs;
  }
  ChunkWriter chunks{vault, hold, tuning, old_packs};
  PackReader old_lists{vault};
  std::vector<Window> windows;
  size_t offered = 0;
  for (const auto& [number, old_group] : groups_of(source.extents, old)) {
    if (windows.size() + offered >= tuning.round_windows) {
      TRY(write_round(chunks, part, source, std::exchange(windows, {}), written));
      offered = 0;
    }
    append_windows(windows, source.extents, number);
    if (old_group == nullptr) continue;
    TRY(const size_t count, offer_group(chunks, old_lists, *old_group));
    offered += count;
  }
  TRY(write_round(chunks, part, source, std::move(windows), written));
  TRY(chunks.finish(written.unstored));

  written.packs = chunks.new_packs();
  for (const PackInfo& pack : written.packs) written.stored_bytes += pack.size;
  std::ranges::copy(chunks.reused_packs(), std::back_inserter(written.packs));
  return written;
}

}  // namespace airlock::snapshot
