#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "base/test_support.h"
#include "snapshot/blobs.h"

namespace airlock::node {

// A directory that can be put out of reach, and that lets a test step in.
class TestBucket final : public snapshot::Blobs {
 public:
  Result<> put(std::span<const snapshot::Blob> blobs) override {
    TRY(reach("put", blobs.empty() ? "" : blobs.back().name));
    return real_->put(blobs);
  }
  Result<size_t> get(const std::string& name, uint64_t offset, std::span<char> buffer) override {
    TRY(reach("get", name));
    return real_->get(name, offset, buffer);
  }
  Result<std::vector<std::string>> list(std::string_view prefix) override {
    TRY(reach("list", prefix));
    return real_->list(prefix);
  }
  Result<std::vector<snapshot::BlobInfo>> describe(std::string_view prefix, size_t most) override {
    TRY(reach("list", prefix));
    return real_->describe(prefix, most);
  }
  Result<uint64_t> size_of(const std::string& name) override {
    TRY(reach("size", name));
    return real_->size_of(name);
  }
  Result<uint64_t> remove(std::span<const std::string> names) override {
    TRY(reach("remove", names.empty() ? "" : names.front()));
    return real_->remove(names);
  }
  Result<uint64_t> sweep() override { return real_->sweep(); }

  std::vector<std::string> names(std::string_view prefix) const { return must(real_->list(prefix)); }
  Path file(const std::string& name) const { return directory_ / name; }

  void damage(std::string_view prefix) const {
    for (const std::string& name : names(prefix)) {
      std::string content = must(read_file(file(name)));
      content.front() ^= 1;
      must(replace_file(file(name), content, 0600));
    }
  }

  // Runs `step` once, right before the next request that begins so, as in "put packs/". An error is its
  // answer.
  void before(std::string request, std::function<Result<>()> step) {
    const std::scoped_lock lock{mutex_};
    awaited_ = std::move(request);
    step_ = std::move(step);
  }

  // Since the last call.
  std::vector<std::string> take_requests() {
    const std::scoped_lock lock{mutex_};
    return std::exchange(requests_, {});
  }

  std::atomic<bool> is_down = false;

 private:
  Result<> reach(std::string_view verb, std::string_view name) {
    std::function<Result<>()> step;
    {
      const std::scoped_lock lock{mutex_};
      requests_.push_back(fmt::format("{} {}", verb, name));
      if (requests_.back().starts_with(awaited_)) step = std::exchange(step_, {});
    }
    if (is_down) return fail(Code::kUnavailable, "the bucket is down");
    return step ? step() : Result<>{};
  }

  TempDir directory_;
  std::unique_ptr<Blobs> real_ = must(snapshot::open_directory_blobs(directory_.path()));
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::string awaited_;
  std::function<Result<>()> step_;
};

}  // namespace airlock::node
