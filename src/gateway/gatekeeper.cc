#include "gateway/gatekeeper.h"

#include <algorithm>

namespace airlock::gateway {

egress::Verdict Gatekeeper::judge(const egress::Query& query,
                                  std::span<const egress::Hostname> known_as) const {
  egress::Query informed = query;
  informed.address_is_hosts_own = query.address && is_hosts_own_(*query.address);
  egress::Verdict verdict = egress::decide(platform_, grant_, informed);
  if (query.name || query.traffic != egress::Traffic::kStream) return verdict;
  for (size_t i = 0; verdict && i < known_as.size(); ++i) {
    informed.name = known_as[i];
    if (egress::Verdict named = egress::decide(platform_, grant_, informed); !named) return named;
  }
  return verdict;
}

bool Gatekeeper::still_hold(const Terms& terms) const {
  const egress::Query& query = terms.query;
  const egress::Verdict verdict = judge(query, terms.known_as);
  if (verdict.access < terms.least || (terms.reads_with_body && verdict.is_narrow)) return false;
  if (terms.hides_names && egress::denies_a_name(grant_, query.port)) return false;
  return std::ranges::all_of(terms.credentials, [&](const std::string& header) {
    const auto granted = egress::credentials_for(grant_, *query.name, query.port, *query.request);
    const egress::HeaderRule* const rule = egress::header_rule_for(grant_, *query.name, query.port);
    return std::ranges::count(granted, header, &egress::Credential::header) > 0 ||
           (rule != nullptr &&
            std::ranges::count(rule->headers, header, &egress::HeaderRule::Header::name) > 0);
  });
}

Gatekeeper::Permit Gatekeeper::permit(Terms terms, Revocable& holder) {
  const auto place = entries_.insert(entries_.end(), {.terms = std::move(terms), .holder = &holder});
  return Permit{&*place, Release{.entries = &entries_, .place = place}};
}

void Gatekeeper::update(egress::Platform platform, egress::Grant grant) {
  const bool tcp_goes_elsewhere = grant.socks != grant_.socks;
  platform_ = std::move(platform);
  grant_ = std::move(grant);
  for (const auto& [terms, holder] : entries_) {
    const bool is_astray = tcp_goes_elsewhere && terms.query.traffic != egress::Traffic::kDatagram;
    if (is_astray || !still_hold(terms)) holder->revoke();
  }
}

}  // namespace airlock::gateway
