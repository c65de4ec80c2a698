#include "session/meter.h"

#include "base/defer.h"
#include "control/supervisor.h"

namespace airlock::session {
namespace {

constexpr Duration kPatience = 3s;

// Between the two readings that the first sample of a VM takes.
constexpr Duration kFirstSpan = 200ms;

// A guest may claim that its counters have gone back.
double share_between(const agent::Usage& earlier, const agent::Usage& later) {
  const auto rise = [](uint64_t from, uint64_t to) { return static_cast<double>(to - std::min(from, to)); };
  const double busy = rise(earlier.busy_ticks, later.busy_ticks);
  return busy > 0 ? busy / (busy + rise(earlier.idle_ticks, later.idle_ticks)) : 0;
}

}  // namespace

Meter::Meter(const Executor& executor, control::Sandboxes& sandboxes, Clock& clock)
    : sandboxes_{sandboxes}, clock_{clock}, tasks_{executor} {
  tasks_.spawn(keep_measuring());
}

Task<Result<std::vector<Sample>>> Meter::read(TenantId tenant, SandboxId id) {
  CO_TRY(const auto sandbox, sandboxes_.find(tenant, id));
  const auto series = series_of(id);
  const auto& samples = series->samples;
  if (samples.empty() || clock_.now() - samples.back().time > kSampleInterval) {
    tasks_.spawn(measure(sandbox, series));
    while (series->is_measuring) co_await series->measured.wait();
  }
  co_return std::vector<Sample>{samples.begin(), samples.end()};
}

std::shared_ptr<Meter::Series> Meter::series_of(SandboxId id) {
  auto& series = series_[id];
  if (!series) series = std::make_shared<Series>();
  return series;
}

// Each has a task of its own, so that a silent guest holds up no other.
Task<> Meter::keep_measuring() {
  const auto& all = sandboxes_.fleet().supervisors;
  while (true) {
    co_await clock_.sleep(kSampleInterval);
    std::erase_if(series_, [&](const auto& entry) { return !all.contains(entry.first); });
    for (const auto& [id, sandbox] : all) {
      if (!sandbox->is_usable()) continue;  // Most are suspended, and must cost no task.
      if (sandbox->record().lifecycle.expiry || series_.contains(id))
        tasks_.spawn(measure(sandbox, series_of(id)));
    }
  }
}

// A guest that does not answer leaves a gap.
Task<> Meter::measure(std::shared_ptr<control::Supervisor> sandbox, std::shared_ptr<Series> series) {
  if (series->is_measuring || !sandbox->is_usable()) co_return;
  series->is_measuring = true;
  const Defer done{[&] {
    series->is_measuring = false;
    series->measured.notify_all();
  }};
  std::ignore = co_await with_deadline(clock_, kPatience, "measure", take_sample(*sandbox, *series));
}

Task<Result<>> Meter::take_sample(control::Supervisor& sandbox, Series& series) {
  const uint64_t generation = sandbox.ref().generation;
  CO_TRY(auto stream, co_await sandbox.dial());
  agent::Client guest{std::move(stream), clock_};
  if (series.generation != generation) {
    CO_TRY(series.last, co_await guest.usage());
    series.generation = generation;
    co_await clock_.sleep(kFirstSpan);
  }
  CO_TRY(const agent::Usage usage, co_await guest.usage());
  if (series.samples.size() == kMostSamples) series.samples.pop_front();
  series.samples.push_back({clock_.now(), share_between(std::exchange(series.last, usage), usage), usage});
  co_return Result<>{};
}

}  // namespace airlock::session
