#include "snapshot/chunk_writer.h"

#include <algorithm>
#include <mutex>

#include "snapshot/names.h"
#include "snapshot/parallel.h"

namespace airlock::snapshot {
namespace {

// An old pack is reused only if at least this fraction of it is, so that a few chunks cannot keep it alive.
constexpr uint64_t kLeastUseDivisor = 4;

// A last pack up to this size waits for the manifest, and shares its syncs.
constexpr size_t kSmallPackBytes = 2 * kMiB;

}  // namespace

ChunkWriter::ChunkWriter(const Vault& vault, Pins::Hold& hold, const Tuning& tuning,
                         std::span<const PackInfo> old_packs)
    : vault_{vault}, hold_{hold}, tuning_{tuning} {
  for (const PackInfo& pack : old_packs) old_packs_[pack.id].size = pack.size;
}

void ChunkWriter::offer(const ChunkRef& chunk) {
  if (old_packs_.contains(chunk.place.pack)) table_->chunks.try_emplace(chunk.id, Known{.chunk = chunk});
}

Result<std::vector<ChunkRef>> ChunkWriter::write(size_t count, uint64_t bytes, const Load& load) {
  std::mutex mutex;
  std::vector<const Known*> found(count);
  std::vector<Wanted> wanted;
  const auto write_if_new = [&](size_t thread, size_t begin, size_t end) -> Result<> {
    Worker& worker = workers_[thread];
    for (size_t index = begin; index < end; ++index) {
      TRY(const std::string_view content, load(index, worker.buffer));
      if (content.empty()) continue;
      const ChunkId id = chunk_id(vault_, content);

      std::unique_lock lock{mutex};
      const auto [entry, is_new] = table_->chunks.try_emplace(id, Known{.chunk = {.id = id}});
      Known& known = entry->second;
      found[index] = &known;
      if (!std::exchange(known.claimed, true) && !is_new) wanted.push_back({index, &known});
      lock.unlock();

      if (!is_new) continue;
      TRY(known.chunk.place, worker.writer.add(id, content));
    }
    return {};
  };
  const size_t threads = hire(bytes);
  TRY(in_parallel(threads, count, kBatchChunks, write_if_new));
  TRY(reuse_or_write(std::move(wanted), threads, load));

  std::vector<ChunkRef> chunks;
  chunks.reserve(count);
  for (const Known* known : found) chunks.push_back(known != nullptr ? known->chunk : ChunkRef{});
  return chunks;
}

bool ChunkWriter::OldPack::is_worth_keeping() const { return used * kLeastUseDivisor >= size; }

// Authenticating each chunk would download all the old data, so shared blobs are trusted to keep their bytes.
Result<> ChunkWriter::look_for_old_packs() {
  std::vector<std::pair<std::string, OldPack*>> unseen;
  for (auto& [id, pack] : old_packs_) {
    if (pack.is_worth_keeping() && !pack.is_stored) unseen.emplace_back(pack_name(vault_.tenant, id), &pack);
  }
  return in_parallel(tuning_.most_requests, unseen.size(), 1, [&](size_t, size_t i, size_t) -> Result<> {
    TRY(const uint64_t size, vault_.blobs->size_of(unseen[i].first));
    unseen[i].second->is_stored = size == unseen[i].second->size;
    return {};
  });
}

// Only now is it known how much of each old pack is wanted.
Result<> ChunkWriter::reuse_or_write(std::vector<Wanted> wanted, size_t threads, const Load& load) {
  std::ranges::sort(wanted, {}, [](const Wanted& item) -> const Place& { return item.known->chunk.place; });
  std::vector<ChunkRef> old;
  old.reserve(wanted.size());
  for (const Wanted& item : wanted) {
    old.push_back(item.known->chunk);
    old_packs_.at(old.back().place.pack).used += old.back().place.length;
  }

  if (vault_.is_shared) TRY(look_for_old_packs());

  const auto settle = [&](size_t thread, size_t begin, size_t end) -> Result<> {
    Worker& worker = workers_[thread];
    for (size_t i = begin; i < end; ++i) {
      const OldPack& pack = old_packs_.at(old[i].place.pack);
      if (pack.is_worth_keeping() &&
          (vault_.is_shared ? pack.is_stored : worker.reader.is_intact(std::span{old}.subspan(i, end - i)))) {
        continue;
      }
      TRY(const std::string_view content, load(wanted[i].index, worker.buffer));
      if (chunk_id(vault_, content) != old[i].id)
        return fail(Code::kInternal, "it changed while it was being saved");
      TRY(wanted[i].known->chunk.place, worker.writer.add(old[i].id, content));
    }
    return {};
  };
  TRY(in_parallel(threads, wanted.size(), kBatchChunks, settle));

  for (size_t i = 0; i < old.size(); ++i) {
    if (wanted[i].known->chunk != old[i]) old_packs_.at(old[i].place.pack).used -= old[i].place.length;
  }
  return {};
}

void ChunkWriter::forget() { table_ = std::make_unique<Table>(); }

Result<> ChunkWriter::finish(std::vector<Blob>& unstored) {
  std::vector<PackWriter*> large;
  for (Worker& worker : workers_) {
    if (worker.writer.unstored_bytes() > kSmallPackBytes) {
      large.push_back(&worker.writer);
    } else {
      worker.writer.hand_over(unstored);
    }
  }
  return in_parallel(large.size(), large.size(), 1,
                     [&](size_t, size_t i, size_t) { return large[i]->flush(); });
}

std::vector<PackInfo> ChunkWriter::new_packs() const {
  std::vector<PackInfo> packs;
  for (const Worker& worker : workers_) std::ranges::copy(worker.writer.packs(), std::back_inserter(packs));
  return packs;
}

std::vector<PackInfo> ChunkWriter::reused_packs() const {
  std::vector<PackInfo> packs;
  for (const auto& [id, pack] : old_packs_) {
    if (pack.used > 0) packs.push_back({id, static_cast<uint32_t>(pack.size)});
  }
  return packs;
}

size_t ChunkWriter::hire(uint64_t bytes) {
  const size_t threads = threads_for(bytes, tuning_);
  while (workers_.size() < threads) workers_.emplace_back(vault_, hold_, tuning_.pack_bytes);
  return threads;
}

}  // namespace airlock::snapshot
