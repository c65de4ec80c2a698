// What the server counts and times, for Prometheus. docs/monitoring.md lists the series.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/operation.h"
#include "model/quota.h"

namespace airlock::control {

// The way of an operation: waiting for room on the machine, waiting for its turn, the work on the node,
// recording the outcome, and destroying the VM that is no longer needed.
enum class Step { kAdmit, kQueue, kPerform, kCommit, kTidy };

// Series whose values are looked up at each scrape.
struct Survey {
  struct Series {
    std::map<std::string, std::string> labels;
    double value = 0;
  };

  std::string name;  // A counter's ends in "_total".
  std::string help;
  std::vector<Series> series = {};
};

class Metrics {
 public:
  Metrics();
  ~Metrics();

  void observe_step(OperationKind kind, Step step, Duration time);
  void observe_operation(OperationKind kind, OperationState outcome, Duration time);

  // `action` is one of the program's own words, and `tenant` is empty for a stranger.
  void observe_request(std::string_view action, const TenantId& tenant, int status, Duration time);
  void count_refusal(const TenantId& tenant, Quota quota);

  // In the text format, with the `surveys`. Given a tenant, only the series that are labelled as its. May be
  // called on any thread.
  std::string render(const std::vector<Survey>& surveys, const std::optional<TenantId>& only) const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace airlock::control
