#include "cli/host/serving.h"

#include <malloc.h>
#include <unistd.h>

#include "base/log_fields.h"
#include "cli/console.h"
#include "cli/host/builder_program.h"
#include "cli/host/built_in_templates.h"
#include "cli/public_url.h"

namespace airlock::cli {
namespace {

constexpr size_t kDefaultPool = 2;
constexpr const char* kInterpreter = "code-interpreter-v1";

}  // namespace

void prepare_process(const ServeOptions& options) {
  if (options.log_format == "json") log::set_format(log::Format::kJson);
  if (options.verbose) log::set_level(log::Level::kDebug);
  // Left to adapt, the allocator would keep the memory of the largest burst of requests for good. Each
  // thread's heap keeps up to the second amount at its end, where give_memory_back does not reach.
  ::mallopt(M_MMAP_THRESHOLD, kMiB);
  ::mallopt(M_TRIM_THRESHOLD, kMiB);
  allow_many_files();
}

// This locks each heap in turn, so no worker could spare the loop. A large heap gets longer rests instead.
Task<> give_memory_back() {
  constexpr Duration kShortestRest = 5s;
  constexpr int kRestsForWork = 1000;
  SystemClock clock;
  for (Duration took{};;) {
    co_await clock.sleep(std::clamp<Duration>(kRestsForWork * took, kShortestRest, 1min));
    const Time began = clock.now();
    ::malloc_trim(0);
    took = clock.now() - began;
  }
}

Signals catch_stop_signals(const Executor& executor) {
  return {executor, {SIGINT, SIGTERM, kRestartSignal, is_ignored(SIGHUP) ? SIGTERM : SIGHUP}};
}

Result<std::vector<node::PoolSize>> pool_sizes(const ServeOptions& options) {
  std::vector<node::PoolSize> sizes{{.count = options.transient ? 0 : kDefaultPool}};
  for (const std::string& text : options.pools) {
    TRY(const auto size, node::PoolSize::parse(text));
    std::erase_if(sizes, [&](const node::PoolSize& earlier) {
      return earlier.name == size.name && earlier.resources == size.resources;
    });
    sizes.push_back(size);
  }
  const bool is_off = std::ranges::find(sizes, node::PoolSize{.count = 0}) != sizes.end();
  if (!is_off && std::ranges::find(sizes, kInterpreter, &node::PoolSize::name) == sizes.end()) {
    sizes.push_back({.name = kInterpreter, .resources = std::nullopt, .count = 1});
  }
  return sizes;
}

Result<control::Options> control_options(const ServeOptions& options, egress::Platform platform) {
  TRY(auto built_in, built_in_templates());
  return control::Options{
      .admission = {.memory_overcommit = options.memory_overcommit,
                    .disk_overcommit = options.disk_overcommit,
                    .wait = from_seconds(options.admission_wait_seconds)},
      .on_exit = options.on_exit == "keep" ? control::OnExit::kKeep : control::OnExit::kSuspend,
      .platform = std::move(platform),
      .builder_program = builder_program(),
      .built_in = std::move(built_in),
      .builds = {.at_once = options.builds_at_once,
                 .time_limit = from_seconds(options.build_timeout_seconds),
                 .cache_bytes = options.build_cache_mib * kMiB},
      .audit_lifetime = options.audit_days * 24h,
      .uploads = {.most_bytes = options.uploads_mib * kMiB}};
}

api::Options api_options(const ServeOptions& options, const Front& front) {
  return {.public_url = front.public_url.text(),
          .domain = domain_of(front.public_url),
          .log_requests = options.log_requests};
}

Task<> exit_with_the_launcher(Host& host) {
  co_await host.launcher().wait_until_lost();
  log::error("the launcher has ended; start the server again to adopt its sandboxes");
  ::_exit(1);
}

Result<ClusterPort> ClusterPort::open(const ClusterOptions& options, std::string_view usual) {
  auto listener = http::listen(options.listen.value_or(std::string{usual}));
  if (!listener) return while_doing("--cluster-listen", listener.error());
  const auto address = options.advertise ? http::parse_endpoint(*options.advertise) : listener->address;
  if (!address) return while_doing("--advertise", address.error());
  if (address->host == "0.0.0.0" || address->host == "::" || address->port == 0) {
    return fail(Code::kInvalid, "other machines cannot dial {}; give this one's HOST:PORT as --advertise",
                address->text());
  }
  return ClusterPort{std::move(listener->socket), address->text()};
}

}  // namespace airlock::cli
