#include "node/snapshots.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "base/log.h"
#include "node/sharing.h"

namespace airlock::node {
namespace {

using snapshot::Part;

constexpr int kRestsForWork = 50;
constexpr Duration kLongestRest = 5s;

Result<Fd> make_sparse_file(const Path& path, uint64_t size, mode_t mode) {
  TRY(Fd file, open_file(path, O_WRONLY | O_CREAT));
  if (::fchmod(file.get(), mode) < 0 || ::ftruncate(file.get(), static_cast<off_t>(size)) < 0) {
    return errno_error("make {}", path.native());
  }
  return file;
}

Result<> copy_into_memory(snapshot::Source& source) {
  struct Copy {
    Extents extents;
    std::vector<uint64_t> starts;  // Of each extent, in `bytes`.
    std::unique_ptr<char[]> bytes;
  };
  const auto copy =
      std::make_shared<Copy>(source.extents, std::vector<uint64_t>{},
                             std::make_unique_for_overwrite<char[]>(total_length(source.extents)));
  uint64_t filled = 0;
  for (const Extent& extent : source.extents) {
    TRY(source.read(extent.offset, {copy->bytes.get() + filled, extent.length}));
    copy->starts.push_back(std::exchange(filled, filled + extent.length));
  }
  source.read = [copy](uint64_t offset, std::span<char> buffer) -> Result<> {
    const auto extent = std::ranges::upper_bound(copy->extents, offset, {}, &Extent::end);
    if (extent == copy->extents.end() || offset < extent->offset || buffer.size() > extent->end() - offset) {
      return fail(Code::kInternal, "offset {} was not captured", offset);
    }
    const uint64_t start = copy->starts[extent - copy->extents.begin()] + offset - extent->offset;
    std::copy_n(copy->bytes.get() + start, buffer.size(), buffer.begin());
    return {};
  };
  return {};
}

// How much a save will store is not known beforehand, so it looks as it goes: at each mebibyte that it reads.
void watch_room(snapshot::Source& source, const DiskGuard& disk) {
  constexpr uint64_t kOnItsWay = 16 * kMiB;
  source.read = [&disk, read = std::move(source.read), count = std::make_shared<std::atomic<uint64_t>>()](
                    uint64_t offset, std::span<char> buffer) {
    const uint64_t before = count->fetch_add(buffer.size());
    const bool looks = before == 0 || before / kMiB != (before + buffer.size()) / kMiB;
    const auto room = looks ? disk.check_room(kOnItsWay) : Result<>{};
    return room ? read(offset, buffer) : room;
  };
}

}  // namespace

Failure OpenSnapshot::cannot(std::string_view doing, Error why) const {
  if (why.message.contains(id_.text())) return Failure{std::move(why)};
  return while_doing(fmt::format("{} snapshot {}", doing, id_.text()), std::move(why));
}

Result<> OpenSnapshot::read_memory(const vmm::MemoryWriter& write) const {
  return reader_->read(Part::kMemory, write);
}

Result<> OpenSnapshot::check_room(size_t restores) const {
  return context_.disk.check_room(restores * total_length(reader_->extents(Part::kDisk)) +
                                  total_length(changed_memory()));
}

Result<> OpenSnapshot::make_disk(const Path& file, mode_t mode) const {
  TRY(context_.disk.check_room(total_length(reader_->extents(Part::kDisk))));
  TRY(const Fd disk, make_sparse_file(file, description().resources.disk_mib * kMiB, mode));
  return reader_->read(Part::kDisk, std::bind_front(write_sparsely, std::cref(disk)));
}

Result<> OpenSnapshot::make_merged_memory(const Bases::Pin& base, const Path& file) const {
  struct stat status{};
  if (base && ::stat(base->memory().c_str(), &status) < 0) return errno_error("examine its base");
  TRY(context_.disk.check_room(status.st_blocks * S_BLKSIZE + total_length(changed_memory())));
  if (base) TRY(copy_sparse(base->memory(), file, 0644));
  TRY(const Fd memory, make_sparse_file(file, description().resources.memory_mib * kMiB, 0444));
  return read_memory(std::bind_front(base ? write_at : write_sparsely, std::cref(memory)));
}

Result<> OpenSnapshot::read_all() const {
  const auto ignore = [](uint64_t, std::string_view) { return Result<>{}; };
  TRY(reader_->read(Part::kDisk, ignore));
  if (!description().memory) return {};
  TRY(device_state());
  return read_memory(ignore);
}

Task<Result<std::shared_ptr<void>>> Snapshots::copy(snapshot::Contents& contents) {
  const uint64_t size = total_length(contents.disk.extents) + total_length(contents.memory.extents);
  if (size > kLargestCopy || copied_ + size > kMostCopied) co_return nullptr;
  copied_ += size;
  std::shared_ptr<void> share{this, [this, size](void*) { copied_ -= size; }};
  for (snapshot::Source* const source : {&contents.memory, &contents.disk}) {
    CO_TRY(co_await context_.workers.run([&] { return copy_into_memory(*source); }));
  }
  co_return share;
}

Task<Result<SnapshotSize>> Snapshots::save(CaptureRequest request, snapshot::Contents contents,
                                           Bases::Pin base) {
  watch_room(contents.disk, context_.disk);
  watch_room(contents.memory, context_.disk);
  const StoredSnapshot name{.tenant = request.tenant, .id = request.id};
  const Time now = context_.clock.now();
  co_return co_await context_.transfers.run([&] {
    if (context_.sharing == nullptr) return store_.save(name, contents, request.like);
    return context_.sharing->save(name, contents, request.like, context_.images_directory, base.get(), now);
  });
}

Task<Result<std::unique_ptr<OpenSnapshot>>> Snapshots::open(StoredSnapshot name) {
  CO_TRY(auto reader, co_await context_.lookups.run([&] { return store_.open(name); }));
  co_return std::make_unique<OpenSnapshot>(context_, name.id, std::move(reader));
}

Task<Result<std::unique_ptr<OpenSnapshot>>> Snapshots::open_uncached(StoredSnapshot name) {
  CO_TRY(auto reader, co_await context_.lookups.run([&] { return store_.open_uncached(name); }));
  co_return std::make_unique<OpenSnapshot>(context_, name.id, std::move(reader));
}

Task<Result<Scratch::Entry>> Snapshots::merged_memory(const OpenSnapshot& snapshot, Bases::Pin base) {
  std::erase_if(merged_, [](const auto& entry) { return entry.second.expired(); });
  auto merged = merged_[snapshot.id()].lock();
  if (!merged) merged_[snapshot.id()] = merged = std::make_shared<Merged>();
  const auto turn = co_await merged->making.lock();
  if (!merged->file) {
    Scratch::Entry file = context_.scratch.take();
    CO_TRY(co_await context_.transfers.run([&] { return snapshot.make_merged_memory(base, *file); }));
    merged->file = std::move(file);
  }
  co_return Scratch::Entry{merged, merged->file.get()};
}

Task<Result<>> Snapshots::remove(StoredSnapshot name) {
  CO_TRY(co_await context_.lookups.run([&] { return store_.remove(name); }));
  merged_.erase(name.id);
  collect();
  co_return Result<>{};
}

Task<Result<std::vector<StoredSnapshot>>> Snapshots::list() {
  return context_.lookups.run([this] { return store_.list(); });
}

Task<Result<std::map<TenantId, uint64_t>>> Snapshots::stored_bytes() {
  return context_.lookups.run([this] { return store_.stored_bytes(); });
}

void Snapshots::collect() {
  if (context_.sharing != nullptr) return;
  collection_wanted_ = true;
  if (!std::exchange(collection_running_, true)) collecting_.spawn(collect_while_wanted());
}

// A collection looks at every snapshot. With a rest after each, removals share one as the store grows.
Task<> Snapshots::collect_while_wanted() {
  while (std::exchange(collection_wanted_, false)) {
    const Time began = context_.clock.now();
    const auto freed = co_await context_.bulk.run([this] { return store_.collect(); });
    if (!freed) log::warning("free the space of removed snapshots: {}", freed.error().message);
    const Duration rest = std::min<Duration>(kRestsForWork * (context_.clock.now() - began), kLongestRest);
    if (!is_closing_) co_await race(context_.clock.sleep(rest), closing_.wait());
  }
  collection_running_ = false;
}

Task<> Snapshots::finish_collecting() {
  is_closing_ = true;
  closing_.notify_all();
  return collecting_.join();
}

}  // namespace airlock::node
