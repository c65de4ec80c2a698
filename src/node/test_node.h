// For tests of what nodes share: the parts of a node that need no VM.
#pragma once

#include "base/crypto.h"
#include "node/sharing.h"
#include "node/snapshots.h"
#include "node/test_bucket.h"

namespace airlock::node {

inline std::string test_key() { return std::string(snapshot::kMasterKeyBytes, 'k'); }
inline constexpr Resources kTiny{.vcpu = 1, .memory_mib = 4, .disk_mib = 1};

// Has an identity, and starts nothing.
struct IdleVmm final : vmm::Vmm {
  using Started = Task<Result<std::unique_ptr<vmm::Vm>>>;

  template <typename T = void>
  static Task<Result<T>> refuse() {
    co_return fail(Code::kUnsupported, "it would boot");
  }

  const VmmIdentity& identity() const override { return who; }
  const std::string& fingerprint() const override { return who.host; }
  Result<> check_loadable(const VmmIdentity&) const override { return {}; }
  bool takes_patches() const override { return true; }
  Started boot(vmm::Machine, Path) override { return refuse<std::unique_ptr<vmm::Vm>>(); }
  Started restore(vmm::Machine, vmm::Snapshot) override { return boot({}, {}); }
  Started adopt(SandboxRef, Isolation, Resources, vmm::MemoryMap) override { return boot({}, {}); }
  Task<Result<Fd>> find_gateway(SandboxRef) override { return refuse<Fd>(); }
  Task<Result<Fd>> replace_gateway(SandboxRef) override { return refuse<Fd>(); }
  Task<Result<>> end_unadopted() override { return refuse(); }
  Task<Result<>> remove_builds_but(std::set<std::string>) override { return refuse(); }

  VmmIdentity who{.version = "1", .build = "qemu-1", .machine = "1", .host = "one cpu"};
};

inline image::Blob put_image(const Path& directory, std::string_view content) {
  image::Blob blob{.digest = sha256(content), .size_bytes = content.size()};
  must(make_directories(directory / "blobs"));
  must(replace_file(image::blob_path(directory, blob), content, 0444));
  return blob;
}

inline snapshot::Source one_page_of(char letter) {
  return {.extents = {{0, kPageBytes}}, .read = [letter](uint64_t, std::span<char> buffer) {
            std::ranges::fill(buffer, letter);
            return Result<>{};
          }};
}

// One run of a server on the data directory `data`. Without a bucket it is a single machine's.
struct TestNode {
  TestNode(Loop& runner, Clock& clock, const Path& data, const std::shared_ptr<TestBucket>& bucket,
           std::string_view agent = "agent")
      : loop{runner},
        state{laid_out(data / "state")},
        own{must(snapshot::open_directory_blobs(state / "snapshots")), test_key()},
        sharing{bucket ? std::make_unique<Sharing>(bucket, test_key(),
                                                   snapshot::Tuning{.is_shared = true, .grace = 0s})
                       : nullptr},
        scratch{loop.executor(), state / "scratch", workers},
        disk{[this] { return Result<uint64_t>{free}; }, kMiB, clock, workers},
        context{.executor = loop.executor(),
                .images_directory = data / "images",
                .earlier_images_directory = state / "images",
                .layers_directory = state / "layers",
                .images = {.kernel = put_image(data / "images", "kernel"),
                           .initramfs = put_image(data / "images", agent),
                           .base_layer = put_image(data / "images", "layer")},
                .vmm = vmm,
                .clock = clock,
                .workers = workers,
                .bulk = workers,
                .lookups = workers,
                .transfers = workers,
                .scratch = scratch,
                .disk = disk,
                .sharing = sharing.get()},
        snapshots{loop.executor(), context, sharing ? sharing->snapshots() : own},
        layers{context, snapshots},
        bases{context, state / "bases", layers, [this] { return must(own.dependencies()).bases; }} {
    must(loop.run(scratch.open()));
    must(loop.run(layers.open()));
  }
  TestNode(const TestNode&) = delete;
  TestNode& operator=(const TestNode&) = delete;
  ~TestNode() { loop.run(scratch.wait_for_removals()); }

  // What a boot leaves, in the layout that earlier versions have too. Its memory has `text` at each end.
  Bases::Pin leave_base(const Kind& kind, const std::string& text) {
    const Base draft{state / "draft"};
    must(make_directory(draft.directory, 0700));
    std::string memory(kind.size.memory_mib * kMiB - 2 * text.size(), '\0');
    must(replace_file(draft.memory(), text + memory + text, 0600));
    must(replace_file(draft.disk(), "disk of " + text, 0600));
    resize_file(draft.disk(), kind.size.disk_mib * kMiB);
    must(replace_file(draft.state(), "state of " + text, 0444));
    const std::string digest = must(draft.seal());
    rename(draft.directory, state / "bases" / digest);

    const image::Images& images = context.images;
    const std::string rest =
        fmt::format("{}\n{}\n{} {} {}\n{}\n{}", name_of(vmm.who.isolation), vmm.fingerprint(), kind.size.vcpu,
                    kind.size.memory_mib, kind.size.disk_mib, kind.digest(),
                    kind.release ? kind.release->tenant.name : "");
    create_symlink(
        digest,
        state / "bases" /
            fmt::format("recipe-{:.16}-{}-{}",
                        sha256(images.kernel.digest + images.initramfs.digest + images.base_layer.digest),
                        kind.release ? kind.release->image.layer.text() : "base", sha256(rest)));
    return bases.pin(digest);
  }

  Kind build_release(const TenantId& tenant) {
    const SnapshotId layer = SnapshotId::random();
    must(loop.run(snapshots.save({.tenant = tenant, .id = layer},
                                 {.description = context.describe(kTiny), .disk = one_page_of('l')},
                                 nullptr)));
    return {.size = kTiny,
            .release = {
                {.tenant = tenant, .digest = "sha256:" + sha256(layer.text()), .image = {.layer = layer}}}};
  }

  // Of a guest that came from `base`.
  snapshot::Description describe(const Kind& kind, const Bases::Pin& base) const {
    snapshot::Description guest = context.describe(kind.size);
    guest.memory = {.base = base->digest(), .vmm = vmm.who};
    if (kind.release) guest.release = kind.release->image.layer;
    return guest;
  }

  Result<StoredSnapshot> capture(const TenantId& tenant, const Kind& kind, const Bases::Pin& base) {
    StoredSnapshot name{.tenant = tenant, .id = SnapshotId::random()};
    TRY(loop.run(snapshots.save({.tenant = tenant, .id = name.id},
                                {.description = describe(kind, base), .memory = one_page_of('m')}, base)));
    return name;
  }

  // What a wake asks for before it starts the VM. Gives the base.
  Result<Bases::Pin> gather(const StoredSnapshot& name) {
    TRY(const auto snapshot, loop.run(snapshots.open(name)));
    const snapshot::Description& guest = snapshot->description();
    Bases::Pin base = bases.pin(guest.memory->base);
    TRY(loop.run(bases.provide(base, name.tenant, guest)));
    TRY(loop.run(sharing->provide_images(context, guest)));
    if (guest.release) TRY(loop.run(layers.get({name.tenant, *guest.release})));
    return base;
  }

  Result<Bases::Pin> get(const Kind& kind) { return loop.run(bases.get(kind)); }

  Bases::Pin get_and_share(const Kind& kind) {
    must(get(kind));
    must(loop.run(bases.share_all()));
    return must(get(kind));
  }

  std::vector<std::string> in(const Path& folder) const { return must(list_directory(state / folder)); }

  static Path laid_out(const Path& root) {
    for (const char* const name : {"bases", "images", "layers", "lives"}) must(make_directories(root / name));
    return root;
  }

  Loop& loop;
  Path state;
  snapshot::Store own;
  Workers workers{2};
  std::atomic<uint64_t> free = kGiB;
  IdleVmm vmm;
  std::unique_ptr<Sharing> sharing;
  Scratch scratch;
  DiskGuard disk;
  Context context;
  Snapshots snapshots;
  Layers layers;
  Bases bases;
};

}  // namespace airlock::node
