// Blobs in an S3 bucket. docs/bucket.md gives the settings, and what the server must be able to do.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "snapshot/blobs.h"

namespace airlock::snapshot {

struct BucketOptions {
  std::string url;                      // s3://NAME[/PREFIX]
  std::optional<std::string> endpoint;  // Without one, here or in the environment, the bucket is on AWS.
  std::optional<std::string> region;

  // Copies of packs are kept here, by one process at a time. It is made if it is missing, for the caller's
  // user alone, so give none before dropping privileges.
  std::optional<Path> cache_directory;
  uint64_t cache_bytes = 0;

  // If set, it is asked right before each attempt at a put or a remove, on any thread, and its error is that
  // of the call. It is not asked about the blob with which open_bucket() tries the server.
  std::function<Result<>()> may_write;

  Duration patience = std::chrono::seconds{15};  // For how long a request that fails is tried again.

  // The AWS_ variables, in place of the process's own.
  std::optional<std::map<std::string, std::string>> environment;
};

// Blocks. Checks that it can write, read, list and remove; an error names the option or variable to look at.
// Afterwards, whatever goes wrong with the bucket or the credentials is kUnavailable. No thread outlives a
// call. A web identity's token file is read again for each renewal, so it must stay readable.
Result<std::unique_ptr<Blobs>> open_bucket(BucketOptions options);

}  // namespace airlock::snapshot
