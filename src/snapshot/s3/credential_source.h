// The credentials to sign with: fixed ones, or those that STS gives for a web identity. Any thread may call.
#pragma once

#include <condition_variable>

#include "snapshot/s3/replies.h"
#include "snapshot/s3/settings.h"
#include "snapshot/s3/transport.h"

namespace airlock::snapshot::s3 {

class CredentialSource {
 public:
  CredentialSource(Identity identity, Transport& transport)
      : identity_{std::move(identity)}, transport_{transport} {}

  // Renews them half way through their life, and goes on with the old ones while that fails. Asks STS at most
  // once. An error is kUnavailable if asking again might help.
  Result<Credentials> get(Time now);

  // The bucket says that these have expired. False if there will be no others.
  bool give_up(const Credentials& credentials);

  // The variables that they come from.
  std::string_view variables() const;

 private:
  Result<Grant> ask(const WebIdentity& identity) const;

  const Identity identity_;
  Transport& transport_;
  std::mutex mutex_;
  std::condition_variable answered_;
  bool is_asking_ = false;
  Result<Grant> grant_ = Grant{};
  Time renew_at_;
};

}  // namespace airlock::snapshot::s3
