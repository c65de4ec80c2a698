// The gateway's own lookups, outside the sandbox's namespace: its only source of addresses for names.
#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "base/clock.h"
#include "gateway/dns_message.h"
#include "gateway/gatekeeper.h"

namespace airlock::gateway {

// Lets `burst` through at once, and then one in each `interval`.
class RateLimit {
 public:
  RateLimit(int burst, Duration interval) : burst_{burst}, interval_{interval} {}

  bool admit(Time now);

 private:
  int burst_;
  Duration interval_;
  Time rested_at_;
};

// What is unusual about a lookup.
struct Errand {
  std::optional<egress::Endpoint> resolver;  // A tenant's, whose answers are for the guest alone.
  bool is_for_intermediary = false;          // As in a Query.
};

class Resolver {
 public:
  Resolver(Clock& clock, const Gatekeeper& gatekeeper) : clock_{clock}, gatekeeper_{gatekeeper} {}

  // The upstream's reply, or one that is still fresh. Every name is put to the policy here, and one that it
  // refuses is kForbidden; one too many is kExhausted. Either has the rule for its message.
  Task<Result<std::string>> ask(egress::Hostname name, dns::Type type, Errand errand = {});

  // For kA or kAaaa; at most eight. kNotFound if there is no such name.
  Task<Result<std::vector<egress::Address>>> addresses(egress::Hostname name, dns::Type type,
                                                       Errand errand = {});

 private:
  struct Entry {
    Mutex asking;  // Lookups that come together share one.
    Result<std::string> reply;
    Time fresh_until;
  };

  using Key = std::tuple<egress::Hostname, dns::Type, std::optional<egress::Endpoint>>;

  egress::Verdict judge(const egress::Hostname& name, const Errand& errand) const;
  Task<Result<std::string>> ask_upstream(const egress::Hostname& name, dns::Type type, const Errand& errand);
  Task<Result<std::string>> ask_tenants(egress::Endpoint server, std::string query);

  Clock& clock_;
  const Gatekeeper& gatekeeper_;
  std::map<Key, std::shared_ptr<Entry>> cache_;

  // The guest chooses the labels under a wildcard, and whoever serves that zone can read them.
  RateLimit under_wildcards_{50, 200ms};
  RateLimit others_{500, 10ms};
};

}  // namespace airlock::gateway
