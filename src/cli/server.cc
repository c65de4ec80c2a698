#include "cli/server.h"

#include <malloc.h>
#include <unistd.h>

#include <csignal>

#include "api/api.h"
#include "base/log_fields.h"
#include "cli/builder_program.h"
#include "cli/built_in_templates.h"
#include "cli/data_dir.h"
#include "cli/front.h"
#include "cli/public_url.h"
#include "control/control.h"
#include "http/server.h"
#include "http/socket.h"
#include "node/disk_guard.h"
#include "session/sessions.h"

namespace airlock::cli {
namespace {

constexpr size_t kWorkerThreads = 4;
constexpr size_t kDefaultPool = 2;
constexpr const char* kInterpreter = "code-interpreter-v1";
constexpr int kRestartSignal = SIGUSR2;  // Another server is about to start, and will adopt the sandboxes.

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

bool under_nohup() {
  struct sigaction current{};
  return ::sigaction(SIGHUP, nullptr, &current) == 0 && current.sa_handler == SIG_IGN;
}

class Server {
 public:
  Server(const Executor& executor, const ServeOptions& options, Host& host)
      : executor_{executor},
        options_{options},
        host_{host},
        signals_{executor, {SIGINT, SIGTERM, kRestartSignal, under_nohup() ? SIGTERM : SIGHUP}} {}

  Task<Result<>> run(Front front, std::function<void()> on_ready) {
    http::Server http{executor_,
                      clock_,
                      std::move(front.listener.socket),
                      {.handle = std::bind_front(&Server::handle, this),
                       .refuse = &api::Api::refuse,
                       .passes_on = &api::Api::passes_on},
                      {},
                      front.tls};
    TaskGroup watch{executor_};
    watch.spawn(exit_with_the_launcher());
    // With sandboxes to take over, a signal waits for the start: only then can they be suspended.
    const bool takes_over = node::LocalNode::has_lives(host_.state_directory());
    auto outcome = co_await (takes_over ? start(front) : first_of(start(front), until_signalled()));
    if (api_) {
      on_ready();
      outcome =
          co_await (options_.transient ? first_of(until_unwanted(), until_signalled()) : until_signalled());
    }

    front.announcement
        .reset();  // Before the port is free, or a client could send its key to whoever takes it.
    if (api_) api_->end_streams();
    co_await http.stop(/*grace=*/2s);
    if (api_) co_await api_->shut_down();
    if (sessions_) co_await sessions_->shut_down();
    const auto settled = control_ ? co_await control_->shut_down(instead_) : Result<>{};
    if (node_) co_await node_->close();
    co_await watch.cancel_and_join();
    co_return settled ? outcome : settled;
  }

 private:
  Task<Result<>> start(const Front& front) {
    CO_TRY(node_, co_await host_.open_node(clock_, workers_));
    CO_TRY(const NodeInfo info, co_await node_->info());
    if (info.isolation == Isolation::kQemuEmulated && !front.listener.loopback && !options_.allow_emulation) {
      co_return fail(
          Code::kForbidden,
          "guests can only be emulated here, which is for development; listen on loopback, or pass "
          "--allow-emulation to serve on {} anyway",
          front.listener.address.text());
    }
    log::info("serving on {} with isolation {}: {}, {}", front.url.text(), name_of(info.isolation),
              describe(info.isolation), info.vmm_version);
    for (const std::string& reason : host_.passed_over()) log::warning("{}", reason);
    for (const std::string& warning : front.warnings) log::warning("{}", warning);

    CO_TRY(const auto pool, pool_sizes(options_));
    CO_TRY(co_await node_->take_charge(pool));
    CO_TRY(auto built_in, built_in_templates());
    const control::Options settings{
        .database = host_.state_directory() / "airlock.db",
        .admission = {.memory_overcommit = options_.memory_overcommit,
                      .disk_overcommit = options_.disk_overcommit,
                      .wait = from_seconds(options_.admission_wait_seconds)},
        .on_exit = options_.on_exit == "keep" ? control::OnExit::kKeep : control::OnExit::kSuspend,
        .master_key = host_.master_key(),
        .platform = host_.platform(),
        .builder_program = builder_program(),
        .built_in = std::move(built_in),
        .builds = {.at_once = options_.builds_at_once,
                   .time_limit = from_seconds(options_.build_timeout_seconds),
                   .cache_bytes = options_.build_cache_mib * kMiB},
        .audit_lifetime = options_.audit_days * 24h,
        .uploads = {.most_bytes = options_.uploads_mib * kMiB,
                    .check_room = std::bind_front(&node::DiskGuard::check_room, &disk_)}};
    CO_TRY(control_, co_await control::Control::start(*node_, clock_, settings));
    CO_TRY(co_await control_->keys().set_first(host_.api_key()));
    sessions_.emplace(executor_, *control_, clock_);
    api_.emplace(executor_, *control_, *sessions_, clock_, workers_,
                 api::Options{.public_url = front.public_url.text(),
                              .domain = domain_of(front.public_url),
                              .log_requests = options_.log_requests});
    started_.notify_all();
    co_return Result<>{};
  }

  // While a first guest boots, a health check hears "not yet", and other requests wait.
  Task<Result<>> handle(http::Exchange& exchange) {
    if (!api_ && exchange.request().path == "/health") {
      co_return co_await exchange.reply(
          api::Api::refuse(503, {.code = Code::kUnavailable, .message = "starting"}));
    }
    while (!api_) co_await started_.wait();
    co_return co_await api_->handle(exchange);
  }

  Task<Result<>> until_signalled() {
    const int number = co_await signals_.next();
    log::info("stopping on signal {}", number);
    if (number == kRestartSignal) instead_ = control::OnExit::kKeep;
    co_return Result<>{};
  }

  // No VM can be started, reached or stopped without it. They all go on, so this is best treated as a crash.
  Task<> exit_with_the_launcher() {
    co_await host_.launcher().wait_until_lost();
    log::error("the launcher has ended; start the server again to adopt its sandboxes");
    ::_exit(1);
  }

  // See TransientServer.
  Task<Result<>> until_unwanted() {
    CO_TRY(const Fd lifeline, duplicate(STDIN_FILENO));
    CO_TRY(co_await wait_readable(lifeline));
    co_await control_->wait_until_idle();
    co_return Result<>{};
  }

  Executor executor_;
  const ServeOptions& options_;
  Host& host_;
  Signals signals_;
  SystemClock clock_;
  Workers workers_{kWorkerThreads};
  node::DiskGuard disk_{std::bind_front(node::free_bytes, host_.state_directory()),
                        options_.host.disk_reserve_mib* kMiB, clock_, workers_};
  Notifier started_;
  std::optional<control::OnExit> instead_;  // Of --on-exit.
  std::unique_ptr<node::LocalNode> node_;
  std::unique_ptr<control::Control> control_;
  std::optional<session::Sessions> sessions_;
  std::optional<api::Api> api_;
};

}  // namespace

Result<> run_server(const ServeOptions& options, const Host::Progress& progress,
                    std::function<void()> on_ready) {
  if (options.log_format == "json") log::set_format(log::Format::kJson);
  if (options.verbose) log::set_level(log::Level::kDebug);
  // Left to adapt, the allocator would keep the memory of the largest burst of requests for good.
  ::mallopt(M_MMAP_THRESHOLD, kMiB);
  ::mallopt(M_TRIM_THRESHOLD, 4 * kMiB);
  // A bad address or certificate should not have to wait for a set-up that takes minutes.
  const SystemClock clock;
  TRY(const FrontPlan plan, FrontPlan::make(options.front, clock.now()));
  if (!find_server(options.host.data_dir).running) TRY(http::listen(options.listen));
  TRY(const auto host, Host::prepare(options.host, Host::Purpose::kServe, progress));
  TRY(Front front, Front::open(options, plan, host->master_key(), clock));
  TRY(host->drop_privileges());

  Loop loop;
  Server server{loop.executor(), options, *host};
  return loop.run(server.run(std::move(front), std::move(on_ready)));
}

}  // namespace airlock::cli
