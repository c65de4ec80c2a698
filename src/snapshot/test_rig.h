// A store on a real directory or bucket, with a hook at each call to its blobs, and a plain model of a
// snapshot.
#pragma once

#include <fcntl.h>

#include <map>
#include <mutex>
#include <random>

#include "base/test_support.h"
#include "snapshot/bucket.h"
#include "snapshot/names.h"
#include "snapshot/store.h"

namespace airlock::snapshot {

using Pages = std::map<uint64_t, std::string>;  // By page number.

inline std::string noise(uint64_t seed, size_t size = kPageBytes) {
  std::mt19937_64 generator{seed};
  std::vector<uint64_t> words(size / 8 + 1);
  for (uint64_t& word : words) word = generator();
  return {reinterpret_cast<const char*>(words.data()), size};
}

inline std::string page_of(char filler) {
  std::string page(kPageBytes, filler);
  return page;
}

// Incompressible, and unlike those of any other seed.
inline Pages noisy_pages(uint64_t seed, uint64_t first, uint64_t count) {
  const std::string bytes = noise(seed, count * kPageBytes);
  Pages pages;
  for (uint64_t i = 0; i < count; ++i) pages[first + i] = bytes.substr(i * kPageBytes, kPageBytes);
  return pages;
}

inline void overwrite(Pages& pages, const Pages& changes) {
  for (const auto& [number, page] : changes) pages[number] = page;
}

inline Extents extents_of(const Pages& pages) {
  Extents extents;
  for (const auto& entry : pages) append(extents, {entry.first * kPageBytes, kPageBytes});
  return extents;
}

// Throws if it is asked for a page that it did not list.
inline Source source_of(const Pages& pages) {
  return {extents_of(pages), [&pages](uint64_t offset, std::span<char> buffer) -> Result<> {
            for (size_t at = 0; at < buffer.size(); at += kPageBytes) {
              pages.at((offset + at) / kPageBytes).copy(&buffer[at], kPageBytes);
            }
            return {};
          }};
}

inline Description some_description() {
  return {.sandbox = SandboxId::random(),
          .resources = {.vcpu = 2, .memory_mib = 1024, .disk_mib = 70000},
          .kernel = "the-kernel",
          .initramfs = "the-initramfs",
          .layer = "the-layer",
          .memory = Description::Memory{.base = "the-base",
                                        .vmm = {.isolation = Isolation::kQemuKvm,
                                                .version = "7.2",
                                                .build = "the-build",
                                                .machine = "the-machine",
                                                .host = "the-host"}}};
}

struct Model {
  Pages disk;
  Pages memory;
  std::string device_state;
  Description description = some_description();

  Contents contents() const { return {description, source_of(disk), source_of(memory), device_state}; }
  bool operator==(const Model&) const = default;
};

inline void PrintTo(const Model& model, std::ostream* out) {
  *out << model.disk.size() << " pages of disk and " << model.memory.size() << " of memory";
}

// Its disk and its memory each fill `windows` chunks.
inline Model some_model(uint64_t seed, uint64_t windows = 2) {
  return {.disk = noisy_pages(2 * seed, 0, windows * kWindowPages),
          .memory = noisy_pages(2 * seed + 1, 0, windows * kWindowPages),
          .device_state = noise(~seed, 100)};
}

inline Result<Pages> read_pages(const Reader& reader, Part part) {
  std::mutex mutex;
  Pages pages;
  const auto keep = [&](uint64_t offset, std::string_view data) -> Result<> {
    const std::scoped_lock lock{mutex};
    EXPECT_EQ(offset % kPageBytes, 0);
    for (size_t at = 0; at < data.size(); at += kPageBytes) {
      EXPECT_TRUE(pages.emplace((offset + at) / kPageBytes, data.substr(at, kPageBytes)).second);
    }
    return {};
  };
  TRY(reader.read(part, keep));
  EXPECT_EQ(reader.extents(part), extents_of(pages));
  return pages;
}

inline Result<Model> read_model(const Reader& reader) {
  Model model{.description = reader.description()};
  TRY(model.disk, read_pages(reader, Part::kDisk));
  TRY(model.memory, read_pages(reader, Part::kMemory));
  TRY(model.device_state, reader.device_state());
  return model;
}

inline StoredSnapshot new_name(TenantId tenant = default_tenant()) {
  return {std::move(tenant), SnapshotId::random()};
}

// kStored comes after a put has taken effect, so an error there is a put whose answer was lost.
enum class Step { kPut, kStored, kGet, kList, kRemove };
using Hook = std::function<Result<>(Step step, std::string_view name)>;

// With a hook, blobs are put and removed one at a time, so that a failure can fall between any two.
class HookedBlobs final : public Blobs {
 public:
  HookedBlobs(std::shared_ptr<Blobs> real, const Hook& hook) : real_{std::move(real)}, hook_{hook} {}

  Result<> put(std::span<const Blob> blobs) override {
    if (!hook_) return real_->put(blobs);
    for (const Blob& blob : blobs) {
      TRY(hook_(Step::kPut, blob.name));
      TRY(real_->put({&blob, 1}));
      TRY(hook_(Step::kStored, blob.name));
    }
    return {};
  }
  Result<size_t> get(const std::string& name, uint64_t offset, std::span<char> buffer) override {
    if (hook_) TRY(hook_(Step::kGet, name));
    return real_->get(name, offset, buffer);
  }
  Result<std::vector<std::string>> list(std::string_view prefix) override {
    if (hook_) TRY(hook_(Step::kList, prefix));
    return real_->list(prefix);
  }
  Result<std::vector<BlobInfo>> describe(std::string_view prefix, size_t most) override {
    if (hook_) TRY(hook_(Step::kList, prefix));
    return real_->describe(prefix, most);
  }
  Result<uint64_t> remove(std::span<const std::string> names) override {
    if (!hook_) return real_->remove(names);
    uint64_t freed = 0;
    for (const std::string& name : names) {
      TRY(hook_(Step::kRemove, name));
      TRY(const uint64_t bytes, real_->remove({&name, 1}));
      freed += bytes;
    }
    return freed;
  }
  Result<uint64_t> size_of(const std::string& name) override { return real_->size_of(name); }
  Result<uint64_t> sweep() override { return real_->sweep(); }

 private:
  std::shared_ptr<Blobs> real_;
  const Hook& hook_;
};

// Four chunks to a pack, and threads however little there is to do.
inline constexpr Tuning kTiny{.pack_bytes = 260 * kKiB, .bytes_per_thread = 1};

// If AIRLOCK_TEST_S3 holds an endpoint, each rig is a shared store in that server's bucket "airlock".
inline bool uses_bucket() {
  const char* const endpoint = std::getenv("AIRLOCK_TEST_S3");
  return endpoint != nullptr && *endpoint != '\0';
}

inline BucketOptions new_test_bucket() {
  return {.url = "s3://airlock/" + Uuid::random().hex(), .endpoint = std::getenv("AIRLOCK_TEST_S3")};
}

struct Rig {
  // A shared store has no grace, unless the test needs what is in use to be spared.
  explicit Rig(Tuning chosen = {}, Duration grace = 0s) : tuning{chosen} {
    tuning.is_shared = uses_bucket();
    tuning.grace = grace;
    reopen();
  }

  void reopen(char master = 'm') {
    store.reset();
    if (!uses_bucket() || !blobs) {
      blobs = must(uses_bucket() ? open_bucket(new_test_bucket()) : open_directory_blobs(dir.path()));
    }
    store = std::make_unique<Store>(std::make_unique<HookedBlobs>(blobs, hook),
                                    std::string(kMasterKeyBytes, master), tuning);
  }

  // In a shared store, what others might use goes only at a collection after the grace.
  void let_grace_pass() const {
    Tuning impatient = tuning;
    impatient.grace = 0s;
    if (uses_bucket()) must(Store{blobs, std::string(kMasterKeyBytes, 'm'), impatient}.collect());
  }

  Result<SnapshotSize> save(const StoredSnapshot& name, const Model& model,
                            std::optional<SnapshotId> like = {}) const {
    return store->save(name, model.contents(), like);
  }

  StoredSnapshot add(const Model& model, std::optional<SnapshotId> like = {}) const {
    StoredSnapshot name = new_name();
    must(save(name, model, like));
    return name;
  }

  Result<Model> load(const StoredSnapshot& name) const {
    TRY(const auto reader, store->open(name));
    return read_model(*reader);
  }

  std::vector<std::string> files(std::string_view prefix = "") const {
    std::vector<std::string> names;
    if (uses_bucket()) {
      for (const std::string_view folder : {kKeys, kManifests, kPacks, kTombstones}) {
        if (!prefix.empty() && !prefix.starts_with(folder)) continue;
        std::ranges::move(must(blobs->list(prefix.empty() ? folder : prefix)), std::back_inserter(names));
      }
      return names;
    }
    for (const std::string& folder : must(list_directory(dir.path()))) {
      for (const std::string& file : must(list_directory(dir / folder))) {
        if (std::string name = Path{folder} / file; name.starts_with(prefix))
          names.push_back(std::move(name));
      }
    }
    return names;
  }

  uint64_t bytes(std::string_view prefix = "") const {
    uint64_t total = 0;
    for (const std::string& name : files(prefix)) total += must(blobs->size_of(name));
    return total;
  }

  std::string get(const std::string& name) const {
    std::string content(must(blobs->size_of(name)), '\0');
    must(blobs->get(name, 0, content));
    return content;
  }

  void set(const std::string& name, std::string_view content) const {
    if (!uses_bucket())
      return must(write_all(must(open_file(dir / name, O_WRONLY | O_CREAT | O_TRUNC)), content));
    erase(name);
    must(blobs->put(std::array{Blob{name, std::string{content}}}));
  }

  void erase(const std::string& name) const { must(blobs->remove({&name, 1})); }

  // A second flip mends it.
  void flip(const std::string& name, size_t offset) const {
    std::string content = get(name);
    content.at(offset) ^= 4;
    set(name, content);
  }

  TempDir dir;
  Tuning tuning;
  Hook hook;
  std::shared_ptr<Blobs> blobs;  // Without the hook.
  std::unique_ptr<Store> store;
};

}  // namespace airlock::snapshot
