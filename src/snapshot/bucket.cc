// Each blob is an object, whose key is the prefix and its name.
#include "snapshot/bucket.h"

#include "base/log.h"
#include "snapshot/cached_blobs.h"
#include "snapshot/names.h"
#include "snapshot/parallel.h"
#include "snapshot/s3/client.h"
#include "snapshot/s3/curl_library.h"

namespace airlock::snapshot {
namespace {

constexpr size_t kMostRequests = 8;  // Of one call, at a time.
constexpr size_t kPageObjects = 1000;
constexpr size_t kMostPageBytes = 4 * kMiB;
constexpr size_t kMostPages = 100'000;

class BucketBlobs final : public Blobs {
 public:
  BucketBlobs(const s3::CurlLibrary& curl, s3::Settings settings, Duration patience)
      : client_{curl, std::move(settings), patience} {}

  Result<> start(std::function<Result<>()> may_write) {
    const Blob probe{.name = new_probe_name(), .content = "probe"};
    TRY(put_one(probe));
    const auto checked = check_server(probe);
    if (checked) try_conditional_delete(probe.name);
    const auto removed = remove({&probe.name, 1});
    TRY(checked);
    TRY(removed);
    if (!deletes_on_condition_) {
      log::warning(
          "the server at --s3-endpoint does not honour If-Match on a delete, so one that arrives late could "
          "remove a snapshot that was stored again");
    }
    client_.go_into_service(std::move(may_write));
    return {};
  }

  Result<> put(std::span<const Blob> blobs) override {
    if (blobs.empty()) return {};
    for (const Blob& blob : blobs) TRY(folder_of(blob.name));
    TRY(in_parallel(kMostRequests, blobs.size() - 1, 1,
                    [&](size_t, size_t i, size_t) { return put_one(blobs[i]); }));
    return put_one(blobs.back());
  }

  Result<size_t> get(const std::string& name, uint64_t offset, std::span<char> buffer) override {
    const size_t wanted = std::max<size_t>(buffer.size(), 1);
    TRY(const s3::Reply reply,
        send(name, {.headers = {{"range", fmt::format("bytes={}-{}", offset, offset + wanted - 1)}},
                    .most_reply_bytes = std::max(wanted, s3::kSmallReplyBytes)}));
    if (reply.status == 404) return fail(Code::kNotFound, "{} is not in the bucket", name);
    if (reply.status == 416) return 0;
    if (reply.status != 206 && offset != 0 && !reply.body.empty()) {
      return client_.unusable("the server at --s3-endpoint ignores Range");
    }
    return reply.body.copy(buffer.data(), buffer.size());
  }

  Result<std::vector<std::string>> list(std::string_view prefix) override {
    TRY(auto blobs, describe(prefix, SIZE_MAX));
    std::vector<std::string> names;
    names.reserve(blobs.size());
    for (BlobInfo& blob : blobs) names.push_back(std::move(blob.name));
    return names;
  }

  Result<std::vector<BlobInfo>> describe(std::string_view prefix, size_t most) override {
    TRY(folder_of(prefix, true));
    const s3::Settings& settings = client_.settings();
    const std::string start = settings.prefix + std::string{prefix};
    // Keys are asked for escaped, since a stranger's may hold characters that XML cannot.
    s3::Request request{.path = settings.root.empty() ? "/" : settings.root,
                        .query = {{"encoding-type", "url"},
                                  {"list-type", "2"},
                                  {"max-keys", std::to_string(std::min(most, kPageObjects))},
                                  {"prefix", start}},
                        .most_reply_bytes = kMostPageBytes};
    std::vector<BlobInfo> blobs;
    for (size_t pages = 0; pages < kMostPages; ++pages) {
      TRY(const s3::Reply reply, client_.send(request));
      auto page = s3::parse_page(reply.body);
      if (!page) return client_.unusable("the server at --s3-endpoint gives a malformed listing");
      for (BlobInfo& object : page->objects) {
        if (!object.name.starts_with(start) || blobs.size() == most) continue;
        object.name.erase(0, settings.prefix.size());
        if (folder_of(object.name)) blobs.push_back(std::move(object));
      }
      if (!page->next || blobs.size() == most) return blobs;
      if (std::exchange(request.query["continuation-token"], *page->next) == *page->next) break;
    }
    return client_.unusable("the server at --s3-endpoint gives a listing that does not end");
  }

  Result<uint64_t> size_of(const std::string& name) override {
    TRY(const s3::Reply reply, send(name, {.method = "HEAD"}));
    return reply.status == 404 ? 0 : reply.content_length;
  }

  Result<uint64_t> remove(std::span<const std::string> names) override {
    std::atomic<uint64_t> freed = 0;
    TRY(in_parallel(kMostRequests, names.size(), 1, [&](size_t, size_t i, size_t) -> Result<> {
      TRY(const uint64_t size, remove_one(names[i]));
      freed += size;
      return {};
    }));
    return freed.load();
  }

  Result<uint64_t> sweep() override { return 0; }  // An unfinished put leaves nothing.

 private:
  Result<s3::Reply> send(const std::string& name, s3::Request request) {
    TRY(folder_of(name));
    request.path = fmt::format("{}/{}{}", client_.settings().root, client_.settings().prefix, name);
    return client_.send(std::move(request));
  }

  Result<> put_one(const Blob& blob) {
    TRY(const s3::Reply reply,
        send(blob.name, {.method = "PUT",
                         .headers = {{"content-type", "application/octet-stream"}, {"if-none-match", "*"}},
                         .body = blob.content}));
    if (reply.status != 412) return {};
    if (reply.is_repeat) {  // What has the name may be our own put, whose answer was lost.
      std::string stored(blob.content.size() + 1, '\0');
      const auto count = get(blob.name, 0, stored);
      if (!count && count.error().code != Code::kNotFound) return Failure{count.error()};
      if (count && std::string_view{stored}.substr(0, *count) == blob.content) return {};
    }
    return fail(Code::kAlreadyExists, "{} is in the bucket already", blob.name);
  }

  // The reply to a HEAD has no body, so its 404 could be that of a proxy in front of the bucket.
  Result<uint64_t> confirm_absence(const std::string& name) {
    char first = 0;
    const auto count = get(name, 0, {&first, 1});
    if (count) return fail(Code::kUnavailable, "the bucket first lacked {}, and then had it", name);
    if (count.error().code != Code::kNotFound) return Failure{count.error()};
    return 0;
  }

  // An attempt that was given up may still arrive, after the name has been stored again. So a delete names
  // the bytes that it is for, and has done its work if the name holds others.
  Result<uint64_t> remove_one(const std::string& name) {
    TRY(const s3::Reply found, send(name, {.method = "HEAD"}));
    if (found.status == 404) return confirm_absence(name);
    s3::Request request{.method = "DELETE"};
    if (deletes_on_condition_ && s3::is_credential(found.etag)) request.headers["if-match"] = found.etag;
    TRY(send(name, std::move(request)));
    return found.content_length;
  }

  // A server may ignore the condition, refuse a delete that has one, or fail even one that holds.
  void try_conditional_delete(const std::string& name) {
    const auto reply =
        send(name, {.method = "DELETE", .headers = {{"if-match", fmt::format("\"{:032}\"", 0)}}});
    deletes_on_condition_ = reply && reply->status == 412;
    if (deletes_on_condition_) deletes_on_condition_ = remove_one(name) && size_of(name) == 0U;
  }

  Result<> check_server(const Blob& probe) {
    const auto again = put_one({.name = probe.name, .content = "another"});
    if (again) {
      return client_.unusable(
          "the server at --s3-endpoint ignores If-None-Match, so nodes could overwrite each "
          "other's data");
    }
    if (again.error().code != Code::kAlreadyExists) return Failure{again.error()};

    std::string middle(2, '\0');
    const auto count = get(probe.name, 1, middle);
    if (!count && count.error().code != Code::kNotFound) return Failure{count.error()};
    TRY(const auto listed, describe(probe.name, 1));
    if (middle != probe.content.substr(1, 2) || listed.empty()) {
      return client_.unusable("the server at --s3-endpoint does not give back what was just stored");
    }
    return {};
  }

  s3::Client client_;
  bool deletes_on_condition_ = false;
};

}  // namespace

Result<std::unique_ptr<Blobs>> open_bucket(BucketOptions options) {
  TRY(s3::Settings settings, s3::read_settings(options));
  if (settings.ca_bundle) {
    if (const auto bundle = read_file(*settings.ca_bundle); !bundle) {
      return fail(Code::kInvalid, "AWS_CA_BUNDLE: {}", bundle.error().message);
    }
  }
  TRY(const s3::CurlLibrary* const curl, s3::load_curl());
  auto bucket = std::make_unique<BucketBlobs>(*curl, std::move(settings), options.patience);
  TRY(bucket->start(std::move(options.may_write)));
  if (!options.cache_directory) return bucket;
  return cache_packs(std::move(bucket), *options.cache_directory, options.cache_bytes);
}

}  // namespace airlock::snapshot
