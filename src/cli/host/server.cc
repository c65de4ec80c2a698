#include "cli/host/server.h"

#include <unistd.h>

#include "api/api.h"
#include "base/log.h"
#include "cli/data_dir.h"
#include "cli/host/front.h"
#include "cli/host/serving.h"
#include "http/server.h"
#include "http/socket.h"
#include "node/disk_guard.h"
#include "session/sessions.h"

namespace airlock::cli {
namespace {

class Server {
 public:
  Server(const Executor& executor, const ServeOptions& options, Host& host)
      : executor_{executor}, options_{options}, host_{host}, signals_{catch_stop_signals(executor)} {}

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
    watch.spawn(exit_with_the_launcher(host_));
    watch.spawn(give_memory_back());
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
    CO_TRY(control::Options settings, control_options(options_, host_.platform()));
    settings.database = host_.state_directory() / "airlock.db";
    settings.master_key = host_.master_key();
    settings.uploads.check_room = std::bind_front(&node::DiskGuard::check_room, &disk_);
    CO_TRY(control_, co_await control::Control::start(*node_, clock_, settings));
    CO_TRY(co_await control_->keys().set_first(host_.api_key()));
    sessions_.emplace(executor_, *control_, clock_);
    api_.emplace(executor_, *control_, *sessions_, clock_, workers_, api_options(options_, front));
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

Result<> try_listening(const std::string& address) {
  const auto trial = http::listen(address);
  if (trial) return {};
  if (trial.error().code != Code::kConflict) return Failure{trial.error()};
  return fail(Code::kConflict, "{}; choose another with --listen HOST:PORT", trial.error().message);
}

}  // namespace

Result<> run_server(const ServeOptions& options, const Host::Progress& progress,
                    std::function<void()> on_ready) {
  prepare_process(options);

  // A bad address or certificate should not have to wait for a set-up that takes minutes.
  const SystemClock clock;
  TRY(const FrontPlan plan, FrontPlan::make(options.front, clock.now()));
  if (!find_server(options.host.data_dir).running) TRY(try_listening(options.listen));
  TRY(const auto host, Host::prepare(options.host, Host::Purpose::kServe, progress));
  TRY(Front front, Front::open(options, plan, host->master_key(), clock));
  TRY(host->drop_privileges());

  Loop loop;
  Server server{loop.executor(), options, *host};
  return loop.run(server.run(std::move(front), std::move(on_ready)));
}

}  // namespace airlock::cli
