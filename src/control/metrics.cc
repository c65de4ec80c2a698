#include "control/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>

namespace airlock::control {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;

constexpr std::array<std::string_view, 5> kSteps{"admit", "queue", "perform", "commit", "tidy"};

const prometheus::Histogram::BucketBoundaries& buckets() {
  static const prometheus::Histogram::BucketBoundaries kSeconds{
      0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120};
  return kSeconds;
}

// The clock may have gone back.
double seconds_in(Duration time) { return std::max(std::chrono::duration<double>{time}.count(), 0.0); }

prometheus::Labels labels_of(OperationKind kind, const char* name, std::string_view value) {
  return {{"kind", std::string{verb_of(kind)}}, {name, std::string{value}}};
}

MetricFamily family_of(const Survey& survey) {
  MetricFamily family{.name = survey.name,
                      .help = survey.help,
                      .type = survey.name.ends_with("_total") ? prometheus::MetricType::Counter
                                                              : prometheus::MetricType::Gauge};
  for (const auto& [labels, value] : survey.series) {
    ClientMetric& metric = family.metric.emplace_back();
    for (const auto& [name, text] : labels) metric.label.push_back({name, text});
    metric.counter.value = metric.gauge.value = value;
  }
  return family;
}

}  // namespace

struct Metrics::Families {
  prometheus::Family<prometheus::Histogram>& histograms(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
  }
  prometheus::Family<prometheus::Counter>& counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  prometheus::Family<prometheus::Histogram>& operations = histograms(
      "airlock_operation_duration_seconds", "From when an operation is recorded until it has ended.");
  prometheus::Family<prometheus::Histogram>& steps =
      histograms("airlock_lifecycle_step_duration_seconds", "Each step of an operation.");
  prometheus::Family<prometheus::Histogram>& latencies =
      histograms("airlock_request_duration_seconds", "From a request's head to that of its reply.");
  prometheus::Family<prometheus::Counter>& requests =
      counters("airlock_requests_total", "Requests, by their reply's status; 0 if the client left first.");
  prometheus::Family<prometheus::Counter>& refusals =
      counters("airlock_quota_refusals_total", "What a quota has refused.");
};

// A rate cannot see a series' first event unless the series was there, at zero, before it.
Metrics::Metrics() : families_{std::make_unique<Families>()} {
  using enum OperationKind;
  for (const OperationKind kind : {kCreate, kDelete, kSuspend, kWake, kCheckpoint, kRollback, kFork}) {
    for (const OperationState outcome : {OperationState::kSucceeded, OperationState::kFailed}) {
      families_->operations.Add(labels_of(kind, "outcome", name_of(outcome)), buckets());
    }
  }
}

Metrics::~Metrics() = default;

void Metrics::observe_step(OperationKind kind, Step step, Duration time) {
  families_->steps.Add(labels_of(kind, "step", kSteps.at(static_cast<size_t>(step))), buckets())
      .Observe(seconds_in(time));
}

void Metrics::observe_operation(OperationKind kind, OperationState outcome, Duration time) {
  families_->operations.Add(labels_of(kind, "outcome", name_of(outcome)), buckets())
      .Observe(seconds_in(time));
}

void Metrics::observe_request(std::string_view action, const TenantId& tenant, int status, Duration time) {
  families_->latencies.Add({{"action", std::string{action}}}, buckets()).Observe(seconds_in(time));
  families_->requests.Add({{"tenant", tenant.name}, {"status", std::to_string(status)}}).Increment();
}

void Metrics::count_refusal(const TenantId& tenant, Quota quota) {
  families_->refusals.Add({{"tenant", tenant.name}, {"quota", std::string{name_of(quota)}}}).Increment();
}

std::string Metrics::render(const std::vector<Survey>& surveys, const std::optional<TenantId>& only) const {
  std::vector<MetricFamily> families = families_->registry.Collect();
  std::ranges::transform(surveys, std::back_inserter(families), family_of);
  if (only) {
    const ClientMetric::Label theirs{"tenant", only->name};
    for (MetricFamily& family : families) {
      std::erase_if(family.metric, [&](const ClientMetric& metric) {
        return std::find(metric.label.begin(), metric.label.end(), theirs) == metric.label.end();
      });
    }
  }
  std::erase_if(families, [](const MetricFamily& family) { return family.metric.empty(); });
  return prometheus::TextSerializer{}.Serialize(families);
}

}  // namespace airlock::control
