#include "snapshot/reader.h"

#include <algorithm>

#include "snapshot/packs.h"
#include "snapshot/parallel.h"

namespace airlock::snapshot {
namespace {

constexpr size_t kSliceGroups = 32;  // Whose lists are fetched together.

Result<> hand_over(const Window& window, std::string_view chunk, const Reader::Sink& sink) {
  static constexpr std::array<char, kWindowBytes> kZeros{};
  const Extents stored = extents_of(window, window.stored);
  if (chunk.size() != total_length(stored)) {
    return fail(Code::kInternal, "the chunk for offset {} has the wrong size", window.offset());
  }
  for (const Extent& run : stored) {
    TRY(sink(run.offset, chunk.substr(0, run.length)));
    chunk.remove_prefix(run.length);
  }
  for (const Extent& run : extents_of(window, window.listed ^ window.stored)) {
    TRY(sink(run.offset, {kZeros.data(), run.length}));
  }
  return {};
}

Result<> read_batch(PackReader& packs, std::span<const Window> windows, const Reader::Sink& sink) {
  std::vector<ChunkRef> chunks;
  for (const Window& window : windows) {
    if (window.stored != 0) chunks.push_back(window.chunk);
  }
  std::span<const ChunkRef> ahead = chunks;
  for (const Window& window : windows) {
    std::string_view chunk;
    if (window.stored != 0) {
      TRY(chunk, packs.read(ahead));
      ahead = ahead.subspan(1);
    }
    TRY(hand_over(window, chunk, sink));
  }
  return {};
}

// Spreads the reading of chunks over threads, each with a PackReader of its own.
class Readers {
 public:
  using Run = std::function<Result<>(PackReader& packs, size_t begin, size_t end)>;

  Readers(const Vault& vault, size_t threads) : vault_{vault}, packs_(std::max<size_t>(threads, 1)) {}

  Result<> in_batches(size_t count, const Run& run) {
    return in_parallel(packs_.size(), count, kBatchChunks,
                       [&](size_t thread, size_t begin, size_t end) { return run(of(thread), begin, end); });
  }

  // Sorts `items` by place, and gives `run` as many at a time as one get fetches.
  template <typename Item>
  Result<> by_place(std::vector<Item>& items, ChunkRef Item::* chunk, const Run& run) {
    std::ranges::sort(items, {}, [&](const Item& item) -> const Place& { return (item.*chunk).place; });
    std::vector<size_t> starts;
    Place range;
    for (size_t i = 0; i < items.size(); ++i) {
      if (i > 0 && widen(range, (items[i].*chunk).place, vault_)) continue;
      range = (items[i].*chunk).place;
      starts.push_back(i);
    }
    starts.push_back(items.size());
    return in_parallel(packs_.size(), starts.size() - 1, 1, [&](size_t thread, size_t i, size_t) {
      return run(of(thread), starts[i], starts[i + 1]);
    });
  }

 private:
  PackReader& of(size_t thread) {
    if (!packs_[thread]) packs_[thread].emplace(vault_);
    return *packs_[thread];
  }

  const Vault& vault_;
  std::vector<std::optional<PackReader>> packs_;
};

// The windows of the slice that begins with group `first` of the index, in rising order.
Result<std::vector<Window>> read_lists(Readers& readers, const Index& index, size_t first) {
  const auto slice = std::span{index}.subspan(first, std::min(kSliceGroups, index.size() - first));
  std::vector<Group> groups{slice.begin(), slice.end()};
  std::vector<std::vector<Window>> lists(groups.size());
  const auto read = [&](PackReader& packs, size_t begin, size_t end) -> Result<> {
    std::vector<ChunkRef> chunks;
    for (size_t i = begin; i < end; ++i) chunks.push_back(groups[i].list);
    for (size_t i = begin; i < end; ++i) {
      const size_t rank =
          std::ranges::lower_bound(slice, groups[i].number, {}, &Group::number) - slice.begin();
      TRY(lists[rank], packs.read_list(std::span{chunks}.subspan(i - begin), groups[i].number));
    }
    return {};
  };
  TRY(readers.by_place(groups, &Group::list, read));
  std::vector<Window> windows;
  for (const std::vector<Window>& list : lists) windows.insert(windows.end(), list.begin(), list.end());
  return windows;
}

class PackedReader final : public Reader {
 public:
  PackedReader(Vault vault, const SnapshotId& id, Manifest manifest, std::unique_ptr<Pins::Hold> hold,
               const Tuning& tuning)
      : vault_{std::move(vault)},
        id_{id},
        manifest_{std::move(manifest)},
        hold_{std::move(hold)},
        tuning_{tuning} {}

  // Comes first. Damage is kept for read() to report.
  Result<> find_layouts() {
    return in_parallel(vault_.is_shared ? tuning_.most_requests : 1, 2, 1,
                       [&](size_t, size_t i, size_t) -> Result<> {
                         Result<Layout>& layout = i == 0 ? disk_ : memory_;
                         layout = find_layout(i == 0 ? Part::kDisk : Part::kMemory);
                         if (!layout && is_outage(layout.error())) return Failure{layout.error()};
                         return {};
                       });
  }

  const Description& description() const override { return manifest_.head.description; }

  Extents extents(Part part) const override { return layout(part) ? layout(part)->extents : Extents{}; }

  Result<> read(Part part, const Sink& sink) const override {
    const auto done = read_part(part, sink);
    if (done) return {};
    return about_snapshot(id_, while_doing(part == Part::kDisk ? "disk" : "memory", done.error()).error());
  }

  Result<std::string> device_state() const override {
    if (!manifest_.device_state) return about_snapshot(id_, manifest_.device_state.error());
    return manifest_.device_state;
  }

 private:
  struct Layout {
    Extents extents;
    std::vector<Window> first_slice;  // Kept if fetching it again might be a round trip.
  };

  const Result<Index>& index(Part part) const {
    return part == Part::kDisk ? manifest_.disk : manifest_.memory;
  }
  const Result<Layout>& layout(Part part) const { return part == Part::kDisk ? disk_ : memory_; }

  Result<Layout> find_layout(Part part) const {
    if (!index(part)) return Failure{index(part).error()};
    Readers readers{vault_, vault_.is_shared ? tuning_.most_requests : 1};
    Layout found;
    for (size_t first = 0; first < index(part)->size(); first += kSliceGroups) {
      TRY(auto windows, read_lists(readers, *index(part), first));
      for (const Window& window : windows) {
        for (const Extent& run : extents_of(window, window.listed)) append(found.extents, run);
      }
      if (first == 0 && vault_.is_shared) found.first_slice = std::move(windows);
    }
    return found;
  }

  Result<> read_part(Part part, const Sink& sink) const {
    // Even if the fault has passed: the caller may have believed extents().
    const Result<Layout>& found = layout(part);
    if (!found) return Failure{found.error()};

    Readers readers{vault_, vault_.is_shared ? tuning_.most_requests
                                             : threads_for(total_length(found->extents), tuning_)};
    std::vector<Window> round = found->first_slice;
    const auto read = [&](PackReader& packs, size_t begin, size_t end) {
      return read_batch(packs, std::span{round}.subspan(begin, end - begin), sink);
    };
    for (size_t first = 0; first < index(part)->size(); first += kSliceGroups) {
      if (first > 0 || round.empty()) {
        TRY(const auto windows, read_lists(readers, *index(part), first));
        round.insert(round.end(), windows.begin(), windows.end());
      }
      if (round.size() < tuning_.round_windows && first + kSliceGroups < index(part)->size()) continue;
      TRY(vault_.is_shared ? readers.by_place(round, &Window::chunk, read)
                           : readers.in_batches(round.size(), read));
      round.clear();
    }
    return {};
  }

  const Vault vault_;
  const SnapshotId id_;
  const Manifest manifest_;
  const std::unique_ptr<Pins::Hold> hold_;
  const Tuning tuning_;
  Result<Layout> disk_;
  Result<Layout> memory_;
};

}  // namespace

Failure about_snapshot(const SnapshotId& id, Error error) {
  return while_doing("snapshot " + id.text(), std::move(error));
}

Result<std::unique_ptr<Reader>> make_reader(Vault vault, const SnapshotId& id, Manifest manifest,
                                            std::unique_ptr<Pins::Hold> hold, const Tuning& tuning) {
  auto reader =
      std::make_unique<PackedReader>(std::move(vault), id, std::move(manifest), std::move(hold), tuning);
  TRY(reader->find_layouts());
  return reader;
}

}  // namespace airlock::snapshot
