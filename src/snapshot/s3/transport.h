// Blocking HTTP exchanges, over connections that are kept for the next. Any thread may call.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/result.h"
#include "snapshot/s3/request.h"

namespace airlock::snapshot::s3 {

struct CurlLibrary;

class Transport {
 public:
  // An exchange ends once nothing has moved for `most_silence`.
  Transport(const CurlLibrary& curl, std::optional<std::string> ca_bundle, Duration most_silence)
      : curl_{curl}, ca_bundle_{std::move(ca_bundle)}, most_silence_{most_silence} {}

  // One attempt, which follows no redirection. An error is kUnavailable if another might do better.
  Result<Reply> exchange(const Origin& origin, const Request& request);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;  // Holds its connection.

  Handle take_handle();
  void keep(Handle handle);
  void drop_idle_handles();

  const CurlLibrary& curl_;
  const std::optional<std::string> ca_bundle_;
  const Duration most_silence_;
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

}  // namespace airlock::snapshot::s3
