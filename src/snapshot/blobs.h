// Where the store keeps its bytes: named blobs that are written once, whole.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"

namespace airlock::snapshot {

struct Blob {
  std::string name;  // FOLDER/FILE. Both are of a-z, 0-9 and "._-", and neither starts with a dot.
  std::string content;
};

struct BlobInfo {
  std::string name;
  uint64_t size = 0;
  Time stored_at;       // By the storage's clock, which may differ from ours, and may count whole seconds.
  std::string version;  // Changes if the name comes to hold other bytes. May be empty, and then says nothing.
};

// Every call blocks, and may run beside any other.
class Blobs {
 public:
  virtual ~Blobs() = default;

  // Durable on return. Even after a crash each blob is whole or absent, and the last is there only if all
  // are. A name that is taken gives kAlreadyExists, and keeps its content. Any other failure may leave some
  // of them.
  virtual Result<> put(std::span<const Blob> blobs) = 0;

  // Gives the count of bytes read, which is short only at the blob's end. A missing blob is kNotFound.
  virtual Result<size_t> get(const std::string& name, uint64_t offset, std::span<char> buffer) = 0;

  // The names that start with `prefix`, which includes "FOLDER/", in any order.
  virtual Result<std::vector<std::string>> list(std::string_view prefix) = 0;

  // The same blobs, or any `most` of them, at no greater cost in requests.
  virtual Result<std::vector<BlobInfo>> describe(std::string_view prefix, size_t most = SIZE_MAX) = 0;

  // 0 if it is missing.
  virtual Result<uint64_t> size_of(const std::string& name) = 0;

  // Durable on return. Skips those that are missing. Gives the bytes freed.
  virtual Result<uint64_t> remove(std::span<const std::string> names) = 0;

  // Removes what the unfinished puts of an earlier process left. Gives the bytes freed.
  virtual Result<uint64_t> sweep() = 0;

  // The same blobs, without the cache that get() may answer from.
  virtual Blobs& uncached() { return *this; }

  // Drops what is cached of a blob.
  virtual void forget(const std::string& /*name*/) {}
};

// Makes `directory` if it is missing, for its owner alone. One process at a time may use it.
Result<std::unique_ptr<Blobs>> open_directory_blobs(const Path& directory);

}  // namespace airlock::snapshot
