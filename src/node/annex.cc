#include "node/annex.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/crypto.h"
#include "snapshot/names.h"

namespace airlock::node {
namespace {

using snapshot::Blob;

class Renamed final : public snapshot::Blobs {
 public:
  Renamed(std::shared_ptr<Blobs> bucket, std::string_view name)
      : bucket_{std::move(bucket)}, prefix_{fmt::format("{}-", name)} {}

  Result<> put(std::span<const Blob> blobs) override {
    std::vector<Blob> renamed;
    for (const Blob& blob : blobs) renamed.push_back({.name = outer(blob.name), .content = blob.content});
    return bucket_->put(renamed);
  }

  Result<size_t> get(const std::string& name, uint64_t offset, std::span<char> buffer) override {
    return bucket_->get(outer(name), offset, buffer);
  }

  Result<std::vector<std::string>> list(std::string_view prefix) override {
    TRY(auto names, bucket_->list(outer(prefix)));
    for (std::string& name : names) make_inner(name);
    return names;
  }

  Result<std::vector<snapshot::BlobInfo>> describe(std::string_view prefix, size_t most) override {
    TRY(auto blobs, bucket_->describe(outer(prefix), most));
    for (snapshot::BlobInfo& blob : blobs) make_inner(blob.name);
    return blobs;
  }

  Result<uint64_t> size_of(const std::string& name) override { return bucket_->size_of(outer(name)); }

  Result<uint64_t> remove(std::span<const std::string> names) override {
    std::vector<std::string> renamed;
    for (const std::string& name : names) renamed.push_back(outer(name));
    return bucket_->remove(renamed);
  }

  Result<uint64_t> sweep() override { return 0; }  // The tenants' store sweeps the whole bucket.

 private:
  std::string outer(std::string_view name) const {
    return fmt::format("{}{}", name.starts_with(snapshot::kKeys) ? "" : prefix_, name);
  }

  void make_inner(std::string& name) const {
    if (name.starts_with(prefix_)) name.erase(0, prefix_.size());
  }

  std::shared_ptr<Blobs> bucket_;
  std::string prefix_;
};

}  // namespace

SnapshotId id_for(std::string_view text) { return {Uuid::parse_hex(sha256(text).substr(0, 32)).value()}; }

bool is_loss(const Error& error) { return error.code == Code::kNotFound || error.code == Code::kInternal; }

Annex::Annex(std::shared_ptr<snapshot::Blobs> bucket, std::string_view name, std::string master_key,
             snapshot::Tuning tuning)
    : blobs_{std::make_shared<Renamed>(std::move(bucket), name)},
      store_{blobs_, std::move(master_key), tuning} {}

Result<bool> Annex::add(const StoredSnapshot& name, const snapshot::Contents& contents) {
  const auto saved = store_.save(name, contents, std::nullopt);
  if (!saved && saved.error().code != Code::kAlreadyExists) return Failure{saved.error()};
  return saved.has_value();
}

Result<bool> has_snapshot(snapshot::Blobs& blobs, const StoredSnapshot& name) {
  TRY(const uint64_t size, blobs.size_of(snapshot::manifest_name(name)));
  return size > 0;
}

Result<snapshot::Source> source_of(const Path& file) {
  TRY(Fd opened, open_file(file, O_RDONLY | O_NOFOLLOW));
  TRY(Extents data, data_extents(opened));
  const off_t end = ::lseek(opened.get(), 0, SEEK_END);
  if (end < 0) return errno_error("measure {}", file.native());
  const auto read = [held = std::make_shared<Fd>(std::move(opened)), size = static_cast<uint64_t>(end)](
                        uint64_t offset, std::span<char> buffer) {
    const size_t count = std::min(buffer.size(), size - std::min(offset, size));
    std::ranges::fill(buffer.subspan(count), '\0');
    return read_at(*held, offset, buffer.first(count));
  };
  return snapshot::Source{.extents = std::move(data), .read = read};
}

Result<> write_part(const snapshot::Reader& reader, snapshot::Part part, uint64_t size, const Path& file) {
  TRY(const Fd out, open_file(file, O_WRONLY | O_CREAT | O_EXCL));
  TRY(reader.read(part, std::bind_front(write_sparsely, std::cref(out))));
  if (::ftruncate(out.get(), static_cast<off_t>(size)) < 0) return errno_error("size {}", file.native());
  return {};
}

}  // namespace airlock::node
