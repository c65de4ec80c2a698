#include "snapshot/reader.h"

#include <deque>

#include "snapshot/packs.h"
#include "snapshot/parallel.h"

namespace airlock::snapshot {
namespace {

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

class PackedReader final : public Reader {
 public:
  PackedReader(Vault vault, const SnapshotId& id, Manifest manifest, std::unique_ptr<Pins::Hold> hold,
               const Tuning& tuning)
      : vault_{std::move(vault)},
        id_{id},
        manifest_{std::move(manifest)},
        hold_{std::move(hold)},
        tuning_{tuning},
        disk_{find_extents(Part::kDisk)},
        memory_{find_extents(Part::kMemory)} {}

  const Description& description() const override { return manifest_.head.description; }

  Extents extents(Part part) const override { return extents_or_error(part).value_or(Extents{}); }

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
  const Result<Index>& index(Part part) const {
    return part == Part::kDisk ? manifest_.disk : manifest_.memory;
  }
  const Result<Extents>& extents_or_error(Part part) const { return part == Part::kDisk ? disk_ : memory_; }

  Result<Extents> find_extents(Part part) const {
    if (!index(part)) return Failure{index(part).error()};
    PackReader packs{vault_};
    Extents all;
    for (const Group& group : *index(part)) {
      TRY(const auto windows, packs.read_list(group));
      for (const Window& window : windows) {
        for (const Extent& run : extents_of(window, window.listed)) append(all, run);
      }
    }
    return all;
  }

  Result<> read_part(Part part, const Sink& sink) const {
    // Even if the fault has passed: the caller may have believed extents().
    const Result<Extents>& listed = extents_or_error(part);
    if (!listed) return Failure{listed.error()};

    const size_t threads = threads_for(total_length(*listed), tuning_);
    std::deque<PackReader> packs;
    while (packs.size() < threads) packs.emplace_back(vault_);
    std::vector<Window> round;
    const auto batch = [&](size_t thread, size_t begin, size_t end) {
      return read_batch(packs[thread], std::span{round}.subspan(begin, end - begin), sink);
    };
    for (const Group& group : *index(part)) {
      TRY(const auto windows, packs.front().read_list(group));
      round.insert(round.end(), windows.begin(), windows.end());
      if (round.size() < tuning_.round_windows && &group != &index(part)->back()) continue;
      TRY(in_parallel(threads, round.size(), kBatchChunks, batch));
      round.clear();
    }
    return {};
  }

  const Vault vault_;
  const SnapshotId id_;
  const Manifest manifest_;
  const std::unique_ptr<Pins::Hold> hold_;
  const Tuning tuning_;
  const Result<Extents> disk_;
  const Result<Extents> memory_;
};

}  // namespace

Failure about_snapshot(const SnapshotId& id, Error error) {
  return while_doing("snapshot " + id.text(), std::move(error));
}

std::unique_ptr<Reader> make_reader(Vault vault, const SnapshotId& id, Manifest manifest,
                                    std::unique_ptr<Pins::Hold> hold, const Tuning& tuning) {
  return std::make_unique<PackedReader>(std::move(vault), id, std::move(manifest), std::move(hold), tuning);
}

}  // namespace airlock::snapshot
