// How a node keeps its lease: it posts a Renewal to any replica, which records it and gives a Verdict.
//
//   0             a node renews; and again after each thirtieth of the lease
//   1/3 lease     an outage that is over by now has changed nothing
//   2/3 lease     its watchdog freezes its VMs; the time counts from before the renewal was sent
//   1 lease       it is lost; the time counts from after the renewal was stored, while the database answers
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/node.h"
#include "model/nodes.h"

namespace airlock::link {

inline constexpr std::string_view kRenewalPath = "/renewal";
inline constexpr size_t kLargestRenewal = 64 * kKiB;
inline constexpr Duration kShortestLease = 6s;
inline constexpr Duration kLongestLease = 1h;

constexpr Duration renewal_interval(Duration lease) { return lease / 30; }
constexpr Duration time_to_freeze(Duration lease) { return lease / 3 * 2; }

// What a node that can run sandboxes says of itself.
struct Abilities {
  Isolation isolation = Isolation::kQemuEmulated;
  std::string vmm_version;
  std::string compatibility;  // Equal on nodes that can load each other's memory.
  Template base;
  NodeRoom room;
  std::vector<std::string> cached_templates;  // By digest.
};

struct Report {
  std::string version;
  Duration lease{};  // The longest that it may still be relying on. A replica raises this to its own.
  std::optional<Abilities> abilities;
};

struct Renewal {
  std::string id;
  std::string name;
  std::string address;
  std::optional<int64_t>
      forfeited_in;  // It has killed all its VMs since it heard that it was lost in this term.
  Report report;
};

struct Verdict {
  Duration lease{};
  std::optional<int64_t> lost_in;  // The term. It has no lease then.
  std::vector<int64_t> epochs;     // Of the shards, so that a node that has restarted fences as before.
  bool collects = false;           // It is the one that is to free space in the bucket.
};

std::string encode(const Report& report);
std::string encode(const Renewal& renewal);
std::string encode(const Verdict& verdict);

// An id, a name and a version are printable, and at most 255 bytes.
Result<Report> parse_report(std::string_view message);
Result<Renewal> parse_renewal(std::string_view message);
Result<Verdict> parse_verdict(std::string_view message);

}  // namespace airlock::link
