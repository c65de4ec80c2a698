#include "bench/floor/measure.h"

#include <unistd.h>

#include <array>

namespace airlock::bench {
namespace {

constexpr Duration kSampleLimit = 10min;

class Run {
 public:
  Run(const Plan& plan, Route& floor, Route& subject, const ServerProcess& server, Clock& clock)
      : plan_{plan}, floor_{floor}, subject_{subject}, server_{server}, clock_{clock} {}

  Task<Result<Results>> all() {
    CO_TRY(results_.create, co_await compare("creates", plan_.creates, &Run::create));

    for (Route* const route : {&floor_, &subject_}) {
      CO_TRY(co_await route->prepare());
      CO_TRY(co_await bounded(route->create()));
    }
    CO_TRY(results_.command, co_await compare("commands", plan_.commands, &Run::command));

    CO_TRY(server_.reset_peak());
    CO_TRY(results_.upload, co_await compare("uploads", plan_.transfers, &Run::upload));
    CO_TRY(results_.download, co_await compare("downloads", plan_.transfers, &Run::download));
    CO_TRY(results_.after_transfers, server_.memory());
    CO_TRY(co_await floor_.destroy());

    fmt::print(stderr, "Moving {} MiB each way\n", plan_.large_mib);
    CO_TRY(server_.reset_peak());
    CO_TRY(co_await bounded(subject_.upload(payload_, plan_.large_mib * kMiB)));
    CO_TRY(co_await bounded(subject_.download(payload_, plan_.large_mib * kMiB)));
    CO_TRY(results_.after_large_transfer, server_.memory());

    CO_TRY(co_await subject_.destroy());
    CO_TRY(results_.idle_at_end, server_.memory());
    co_return results_;
  }

 private:
  using Sampler = Task<Result<Duration>> (Run::*)(Route&);

  template <typename T>
  Task<Result<T>> bounded(Task<Result<T>> task) {
    return with_deadline(clock_, kSampleLimit, "take a sample", std::move(task));
  }

  Task<Result<Comparison>> compare(std::string_view what, int count, Sampler sample) {
    fmt::print(stderr, "Timing {} {}\n", count, what);
    for (Route* const route : {&floor_, &subject_}) {
      CO_TRY(co_await bounded((this->*sample)(*route)));  // Warms the caches, and is not counted.
    }
    Comparison comparison;
    CO_TRY(const CpuTime cpu_before, server_.cpu_time());
    const Stopwatch::time_point began = Stopwatch::now();
    std::array order{&floor_, &subject_};
    for (int round = 0; round < count; ++round) {
      for (Route* const route : order) {
        CO_TRY(const Duration took, co_await bounded((this->*sample)(*route)));
        (route == &floor_ ? comparison.floor : comparison.subject).push_back(took);
      }
      std::swap(order[0], order[1]);
    }
    comparison.elapsed = Stopwatch::now() - began;
    CO_TRY(const CpuTime cpu_after, server_.cpu_time());
    comparison.server_cpu = cpu_after.total() - cpu_before.total();
    co_return comparison;
  }

  Task<Result<Duration>> create(Route& route) {
    CO_TRY(co_await route.prepare());
    CO_TRY(const CpuTime before, server_.cpu_time());
    CO_TRY(const Duration own_before, cpu_time_of(::getpid()));
    const Stopwatch::time_point began = Stopwatch::now();
    CO_TRY(co_await route.create());
    if (&route == &floor_) {
      CO_TRY(const Duration own_after, cpu_time_of(::getpid()));
      results_.driver_cpu_per_create.push_back(own_after - own_before);
    } else {
      CO_TRY(const CpuTime after, server_.cpu_time());
      results_.server_cpu_per_create.push_back(after.server - before.server);
      results_.launcher_cpu_per_create.push_back(after.launcher - before.launcher);
    }
    CO_TRY(const Stopwatch::time_point first_output, co_await route.echo());
    CO_TRY(co_await route.destroy());
    co_return first_output - began;
  }

  Task<Result<Duration>> command(Route& route) { return timed(route.echo()); }
  Task<Result<Duration>> upload(Route& route) { return timed(route.upload(payload_, transfer_bytes())); }
  Task<Result<Duration>> download(Route& route) { return timed(route.download(payload_, transfer_bytes())); }
  uint64_t transfer_bytes() const { return plan_.transfer_mib * kMiB; }

  template <typename T>
  static Task<Result<Duration>> timed(Task<Result<T>> task) {
    const Stopwatch::time_point began = Stopwatch::now();
    CO_TRY(co_await std::move(task));
    co_return Stopwatch::now() - began;
  }

  Plan plan_;
  Route& floor_;
  Route& subject_;
  const ServerProcess& server_;
  Clock& clock_;
  Payload payload_;
  Results results_;
};

}  // namespace

Task<Result<Results>> measure(Plan plan, Route& floor, Route& subject, const ServerProcess& server,
                              Clock& clock) {
  Run run{plan, floor, subject, server, clock};
  co_return co_await run.all();
}

}  // namespace airlock::bench
