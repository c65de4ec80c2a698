// Signed requests to one bucket, tried again while that may help. Any thread may call.
#pragma once

#include <atomic>

#include "snapshot/s3/credential_source.h"

namespace airlock::snapshot::s3 {

class Client {
 public:
  Client(const CurlLibrary& curl, Settings settings, Duration patience);

  const Settings& settings() const { return settings_; }

  // Until this is called, an error tells the operator all that is known. From then on that goes to the log,
  // once for each outage, as errors reach tenants; and `may_write`, if set, guards each put and delete.
  void go_into_service(std::function<Result<>()> may_write);

  // Gives a success, or one of the refusals that say something about the object: it is missing (404), it
  // is not as a condition demands (412), or the range is past its end (416).
  Result<Reply> send(Request request);

  // The error for a bucket that cannot be used, because of `why`.
  Failure unusable(std::string_view why);

 private:
  using Steady = std::chrono::steady_clock;

  // An error is kUnavailable if another attempt might do better.
  Result<Reply> attempt(Request request, const Credentials& credentials);
  std::string advice(long status, std::string_view code) const;

  const Settings settings_;
  const Duration patience_;
  Transport transport_;
  CredentialSource credentials_;
  bool is_in_service_ = false;
  std::function<Result<>()> may_write_;
  std::atomic<bool> is_down_ = false;
  std::atomic<Steady::time_point> impatient_until_{};
};

}  // namespace airlock::snapshot::s3
