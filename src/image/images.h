// What a guest boots from: a kernel, an initramfs and the base layer, kept by digest in one directory.
//
//   manifest        names the current blobs; versioned, and replaced atomically
//   blobs/DIGEST    root's, mode 0444; never overwritten or removed
//
// The directory holds no absolute path and no file is changed in place, so it can be moved, or copied with
// hard links. Every call blocks, and none makes a thread.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/files.h"

namespace airlock::image {

struct Blob {
  std::string digest;  // SHA-256, in hex.
  uint64_t size_bytes = 0;
  bool operator==(const Blob&) const = default;
};

struct Images {
  Blob kernel;      // An uncompressed ELF with a PVH entry point.
  Blob initramfs;   // /init is the agent; /modules/NN-name.ko are to be loaded in the order of their names.
  Blob base_layer;  // A read-only ext4 file system.
  std::string kernel_release;
  Time built_at;  // When any of the three last changed.
  bool operator==(const Images&) const = default;
};

struct Options {
  Path directory;
  std::string_view guest_agent;  // The bytes of airlock-guest.

  // The operator's kernel, as an ELF or a bzImage, with virtio, ext4 and overlay built in. Without it,
  // Debian's cloud kernel.
  std::optional<Path> kernel;
  std::optional<std::string> mirror;  // The URL of a Debian mirror. Without it, the one that apt uses.
  std::function<void(std::string_view)> progress;  // Given one line at a time. May be empty.
};

// Makes what is missing or out of date, and takes milliseconds when nothing is. Needs root; only the base
// layer needs the network. It may be killed at any moment and repeated, and concurrent calls take turns.
Result<Images> prepare(const Options& options);

// What the last prepare() gave. kNotFound if there was none, or if a blob has gone.
Result<Images> load(const Path& directory);

Path blob_path(const Path& directory, const Blob& blob);

inline constexpr uint32_t kMinDiskMib = 1;
inline constexpr uint32_t kMaxDiskMib = 128 * 1024;

// Makes `file`, which must not exist, an empty ext4 file system that is nearly all holes and that leaves
// the guest nothing to initialise. Mode 0600; not synced. Needs no privilege.
Result<> make_disk(const Path& file, uint32_t size_mib);

struct HostProgram {
  std::string_view name;
  std::string_view debian_package;
};

// The programs that the calls above run.
std::span<const HostProgram> host_programs();

}  // namespace airlock::image
