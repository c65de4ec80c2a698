// The catalog of blobs that other processes use too. They share no lock and no pins, so time does that work:
//
// - A save ends within Tuning::longest_save, or fails.
// - A removal first copies the manifest's head to a tombstone, which counts as a snapshot for Tuning::grace.
// - A collection reads the storage's clock, then the manifests, then the tombstones. It removes the packs
//   that are older than the grace, and that none of them names.
//
// Take a pack that a snapshot needs, now or later. If the collection missed that manifest, it was stored
// after the collection began, by a save that began less than the grace before that. That save made the pack,
// which is then young, or took it from an earlier manifest. That one was seen; or has a young tombstone,
// stored before it vanished and so before the tombstones were listed; or was itself stored since, and so on
// back.
#include <algorithm>
#include <mutex>

#include "base/log.h"
#include "model/time_text.h"
#include "snapshot/catalog.h"
#include "snapshot/names.h"
#include "snapshot/parallel.h"
#include "snapshot/preamble.h"
#include "snapshot/reader.h"

namespace airlock::snapshot {
namespace {

constexpr Duration kProbeLife = 1h;

class SharedCatalog final : public Catalog {
 public:
  SharedCatalog(Blobs& blobs, const Keys& keys, const Tuning& tuning)
      : Catalog{blobs, keys}, tuning_{tuning} {}

  Result<> add(const StoredSnapshot& name, std::span<const Blob> blobs, Duration began,
               bool& undone) override {
    TRY(check_in_time(began));
    auto put = blobs_.put(blobs);
    if (!put && put.error().code == Code::kAlreadyExists)
      return fail(Code::kAlreadyExists, "it exists already");
    if (put) put = check_in_time(began);
    if (put) return {};

    // The manifest may be there, or still arrive, and another save may build on it: its packs must stay.
    undone = false;
    const auto stored = read_sealed_head(blobs_, blobs.back().name);
    if (stored && stored->starts_with(std::string_view{blobs.back().content}.substr(0, kPreambleBytes))) {
      if (const auto removed = bury(name, *stored); !removed) {
        log::warning("failed snapshot {} stays: {}", name.id.text(), removed.error().message);
      }
    }
    return put;
  }

  Result<Manifest> open(const Vault& vault, const SnapshotId& id, Pins::Hold&) override {
    return read_manifest(vault, id);
  }

  Result<> remove(const StoredSnapshot& name) override {
    auto head = read_sealed_head(blobs_, manifest_name(name));
    if (head) return bury(name, *std::move(head));
    if (head.error().code == Code::kNotFound) return {};
    return Failure{head.error()};
  }

  Result<Dependencies> dependencies() override {
    Dependencies all;
    TRY(const Survey found, survey(Time::min(), [&](const Needs& needs) { needs.add_to(all); }));
    all.complete = found.unreadable.empty();
    return all;
  }

  Result<uint64_t> collect() override {
    TRY(keys_.check_master());
    const Duration began = time_since_boot();
    TRY(const Time now, read_clock());
    const Time old = now - tuning_.grace;
    std::vector<PackId> needed;
    const auto mark = [&](const Needs& needs) {
      needed.insert(needed.end(), needs.packs.begin(), needs.packs.end());
    };
    TRY(const Survey found, survey(old, mark));
    // Or another collection may have removed a tombstone that was young when this one began.
    if (const Duration limit = tuning_.longest_save / 2; time_since_boot() - began > limit) {
      return fail(Code::kTimeout,
                  "reading the manifests took over {}, so nothing was removed; the next "
                  "collection has fewer to read",
                  format_duration(limit));
    }
    std::ranges::sort(needed);

    TRY(const auto packs, blobs_.describe(kPacks));
    Garbage garbage;
    for (const BlobInfo& blob : packs) {
      const auto pack = parse_pack_name(blob.name);
      if (pack && blob.stored_at <= old && !std::ranges::binary_search(needed, pack->id)) {
        garbage[pack->tenant].push_back(blob.name);
      }
    }
    TRY(blobs_.remove(found.old_tombstones));
    return remove_packs(garbage, found.unreadable);
  }

 private:
  struct Known {
    std::string version;
    Needs needs;
  };
  struct Survey {
    Unreadable unreadable;
    std::vector<std::string> old_tombstones;
  };
  struct Listed {
    BlobInfo blob;
    StoredSnapshot snapshot;
  };
  using Heads = std::map<std::string, Known>;  // By the blob's name.
  using Visit = std::function<void(const Needs&)>;

  Result<> check_in_time(Duration began) const {
    if (time_since_boot() - began <= tuning_.longest_save) return {};
    return fail(Code::kTimeout, "saving it took over {}", format_duration(tuning_.longest_save));
  }

  Result<> bury(const StoredSnapshot& name, std::string sealed_head) const {
    const Blob tombstone{.name = tombstone_name(name, Uuid::random()), .content = std::move(sealed_head)};
    TRY(blobs_.put({&tombstone, 1}));
    TRY(blobs_.remove(std::array{manifest_name(name)}));
    return {};
  }

  // Ages are judged by the storage's clock alone, so a node whose own is wrong does no harm.
  Result<Time> read_clock() const {
    const Blob probe{.name = new_probe_name(), .content = "clock"};
    TRY(blobs_.put({&probe, 1}));
    TRY(const auto probes, blobs_.describe(kProbes));
    const auto ours = std::ranges::find(probes, probe.name, &BlobInfo::name);
    if (ours == probes.end()) return fail(Code::kInternal, "{} was stored, and is not listed", probe.name);
    std::vector<std::string> spent{probe.name};
    for (const BlobInfo& other : probes) {
      if (other.stored_at < ours->stored_at - kProbeLife) spent.push_back(other.name);
    }
    TRY(blobs_.remove(spent));
    return ours->stored_at;
  }

  // Visits every manifest, and then every tombstone that was stored after `old`.
  Result<Survey> survey(Time old, const Visit& visit) {
    const std::scoped_lock lock{surveying_};
    Survey found;
    std::vector<Listed> listed;
    TRY(auto manifests, blobs_.describe(kManifests));
    for (BlobInfo& blob : manifests) {
      if (auto snapshot = parse_manifest_name(blob.name))
        listed.push_back({std::move(blob), *std::move(snapshot)});
    }
    TRY(read_heads(std::exchange(listed, {}), manifests_, found.unreadable));

    TRY(auto tombstones, blobs_.describe(kTombstones));
    for (BlobInfo& blob : tombstones) {
      auto snapshot = parse_tombstone_name(blob.name);
      if (snapshot && blob.stored_at <= old) {
        found.old_tombstones.push_back(std::move(blob.name));
      } else if (snapshot) {
        listed.push_back({std::move(blob), *std::move(snapshot)});
      }
    }
    TRY(read_heads(listed, tombstones_, found.unreadable));

    for (const Heads* const heads : {&manifests_, &tombstones_}) {
      for (const auto& [name, known] : *heads) visit(known.needs);
    }
    return found;
  }

  // Leaves in `heads` just those of `listed`, and reads only the ones that are new to it.
  Result<> read_heads(const std::vector<Listed>& listed, Heads& heads, Unreadable& unreadable) const {
    Heads before = std::exchange(heads, {});
    std::vector<const Listed*> unknown;
    for (const Listed& item : listed) {
      auto known = before.extract(item.blob.name);
      if (known && !item.blob.version.empty() && known.mapped().version == item.blob.version) {
        heads.insert(std::move(known));
      } else {
        unknown.push_back(&item);
      }
    }

    std::mutex mutex;
    // Names that are listed side by side mostly have one tenant.
    std::vector<Vault> last_vaults(std::max<size_t>(tuning_.most_requests, 1));
    const auto read = [&](Vault& vault, const Listed& item) -> Result<Head> {
      if (vault.blobs == nullptr || vault.tenant != item.snapshot.tenant) {
        TRY(vault, keys_.open(item.snapshot.tenant));
      }
      return read_head(vault, item.snapshot.id, item.blob.name);
    };
    return in_parallel(last_vaults.size(), unknown.size(), 1,
                       [&](size_t thread, size_t i, size_t) -> Result<> {
                         const Listed& item = *unknown[i];
                         const auto head = read(last_vaults[thread], item);
                         const std::scoped_lock lock{mutex};
                         if (head) {
                           heads[item.blob.name] = {.version = item.blob.version, .needs = Needs::of(*head)};
                         } else if (is_outage(head.error())) {
                           return Failure{head.error()};
                         } else if (head.error().code != Code::kNotFound) {
                           unreadable.try_emplace(item.snapshot.tenant,
                                                  about_snapshot(item.snapshot.id, head.error()).error());
                         }
                         return {};
                       });
  }

  const Tuning tuning_;
  std::mutex surveying_;
  Heads manifests_;
  Heads tombstones_;
};

}  // namespace

std::unique_ptr<Catalog> make_shared_catalog(Blobs& blobs, const Keys& keys, const Tuning& tuning) {
  return std::make_unique<SharedCatalog>(blobs, keys, tuning);
}

}  // namespace airlock::snapshot
