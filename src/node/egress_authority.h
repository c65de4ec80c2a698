// The root that guests trust, and the intermediates with which gateways vouch for the hosts that they relay
// to.
//
// The root's key comes from the master key, so nothing is stored, and a guest that one server suspended
// trusts the next one's gateways. Only guests trust this root.
#pragma once

#include <memory>
#include <string>

#include "agent/client.h"

namespace airlock::node {

class EgressAuthority {
 public:
  // An intermediate lasts this long, and should be replaced after a third of that.
  static constexpr Duration kLifetime = 72h;

  struct Intermediate {
    std::string certificate;  // DER.
    std::string key;
  };

  static Result<EgressAuthority> derive(std::string_view master_key);

  const agent::EgressRoot& root() const { return root_; }

  // With a new key. Any thread may call it.
  Result<Intermediate> issue(Time now) const;

 private:
  struct Signer;

  std::shared_ptr<const Signer> signer_;
  agent::EgressRoot root_;
};

}  // namespace airlock::node
