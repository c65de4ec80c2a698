// The policy in force, and all that is under way by its leave.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <span>

#include "model/egress/decide.h"

namespace airlock::gateway {

// Something that can be stopped at once. It must not drop its permits in doing so.
class Revocable {
 public:
  virtual ~Revocable() = default;
  virtual void revoke() = 0;
};

class Gatekeeper {
 public:
  // What a holder relies on.
  struct Terms {
    egress::Query query;
    egress::Access least = egress::Access::kInspected;
    std::vector<egress::Hostname> known_as;  // As for judge().
    std::vector<std::string> credentials;    // The headers that the gateway has set.
    bool hides_names = false;                // Its bytes have names that nobody reads, since no rule cared.
    bool reads_with_body = false;            // A GET or HEAD, which a narrow verdict would have refused.
  };

 private:
  struct Entry {
    Terms terms;
    Revocable* holder;
  };
  struct Release {
    void operator()(Entry*) const { entries->erase(place); }
    std::list<Entry>* entries;
    std::list<Entry>::iterator place;
  };

 public:
  using Permit = std::unique_ptr<Entry, Release>;

  explicit Gatekeeper(std::function<bool(const egress::Address&)> is_hosts_own)
      : is_hosts_own_{std::move(is_hosts_own)} {}

  // Both change at any co_await.
  const egress::Platform& platform() const { return platform_; }
  const egress::Grant& grant() const { return grant_; }

  // `known_as` are names that the guest was given the address for. They can deny a stream that names no host.
  egress::Verdict judge(const egress::Query& query, std::span<const egress::Hostname> known_as = {}) const;

  // Take it with no wait after the verdict. While it lasts, an update that ends its terms revokes `holder`.
  Permit permit(Terms terms, Revocable& holder);

  // A change of the tenant's proxy ends all TCP.
  void update(egress::Platform platform, egress::Grant grant);

 private:
  bool still_hold(const Terms& terms) const;

  std::function<bool(const egress::Address&)> is_hosts_own_;
  egress::Platform platform_;
  egress::Grant grant_;
  std::list<Entry> entries_;
};

}  // namespace airlock::gateway
