#include "gateway/journal.h"

#include <algorithm>
#include <ranges>
#include <tuple>

namespace airlock::gateway {
namespace {

using egress::Decision;

void tame(std::string& text) {
  if (text.size() > egress::kLongestDecisionText) text.resize(egress::kLongestDecisionText);
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
}

auto substance(const Decision& of) {
  return std::tie(of.kind, of.outcome, of.port, of.path, of.host, of.method, of.rule, of.detail);
}

}  // namespace

void Journal::record(Decision decision) {
  for (std::string* text :
       {&decision.host, &decision.method, &decision.path, &decision.rule, &decision.detail})
    tame(*text);
  for (size_t i = pending_.size(); i-- > 0;) {
    if (substance(pending_[i]) != substance(decision)) continue;
    ++pending_[i].count;
    return;
  }
  const bool is_allowed = decision.outcome == Decision::Outcome::kAllowed;
  // The last place is for the count of those that were dropped.
  if (pending_.size() + 1 >= egress::kMostPendingDecisions ||
      (is_allowed && allowed_ >= egress::kMostPendingDecisions / 2)) {
    ++dropped_;
    return;
  }
  allowed_ += is_allowed ? 1 : 0;
  decision.time = clock_.now();
  pending_.push_back(std::move(decision));
  changed_.notify_all();
}

std::vector<Decision> Journal::take() {
  if (dropped_ > 0) {
    pending_.push_back({.time = clock_.now(),
                        .kind = Decision::Kind::kDropped,
                        .outcome = Decision::Outcome::kFailed,
                        .rule = "gateway: too many decisions to log",
                        .count = dropped_});
  }
  allowed_ = dropped_ = 0;
  announced_ = false;
  return std::exchange(pending_, {});
}

Task<> Journal::wait_for_news() {
  while (pending_.empty() || announced_) co_await changed_.wait();
  announced_ = true;
}

}  // namespace airlock::gateway
