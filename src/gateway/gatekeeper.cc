#include "gateway/gatekeeper.h"

namespace airlock::gateway {

egress::Verdict Gatekeeper::judge(const egress::Query& query) const {
  if (!query.address || !is_hosts_own_(*query.address)) return egress::decide(platform_, grant_, query);
  egress::Query informed = query;
  informed.address_is_hosts_own = true;
  return egress::decide(platform_, grant_, informed);
}

Gatekeeper::Permit Gatekeeper::permit(Terms terms, Revocable& holder) {
  const auto place = entries_.insert(entries_.end(), {.terms = std::move(terms), .holder = &holder});
  return Permit{&*place, Release{.entries = &entries_, .place = place}};
}

void Gatekeeper::update(egress::Platform platform, egress::Grant grant) {
  platform_ = std::move(platform);
  grant_ = std::move(grant);
  const bool names_matter = egress::depends_on_names(grant_);
  for (const auto& [terms, holder] : entries_) {
    if (judge(terms.query).access < terms.least || (terms.hides_names && names_matter)) holder->revoke();
  }
}

}  // namespace airlock::gateway
