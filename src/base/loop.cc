#include "base/loop.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace airlock {
namespace asio = boost::asio;

struct Loop::Context {
  asio::io_context io{1};
};

Loop::Loop() : context_{std::make_unique<Context>()} {}
Loop::~Loop() = default;

Executor Loop::executor() const { return context_->io.get_executor(); }

void Loop::run(Task<> task) {
  std::optional<std::exception_ptr> end;
  asio::co_spawn(context_->io, std::move(task), [&](const std::exception_ptr& thrown) { end = thrown; });
  context_->io.restart();
  while (!end) context_->io.run_one();
  if (*end) std::rethrow_exception(*end);
}

void Loop::settle() {
  context_->io.restart();
  context_->io.poll();
}

struct Workers::Pool {
  asio::thread_pool threads;
};

Workers::Workers(size_t threads) : pool_{new Pool{.threads = asio::thread_pool{threads}}} {}
Workers::~Workers() { pool_->threads.join(); }

Task<> Workers::run_erased(std::function<void()> job) {
  const Executor home = co_await asio::this_coro::executor;
  std::exception_ptr thrown;
  const auto start = [&](auto resume) {
    asio::post(pool_->threads, [&job, &thrown, home, resume = std::move(resume)]() mutable {
      try {
        job();
      } catch (...) {
        thrown = std::current_exception();
      }
      asio::post(home, std::move(resume));
    });
  };
  co_await asio::async_initiate<const asio::use_awaitable_t<>, void()>(start, asio::use_awaitable);
  if (thrown) std::rethrow_exception(thrown);
}

struct Signals::Set {
  asio::signal_set signals;
};

Signals::Signals(const Executor& executor, std::initializer_list<int> numbers)
    : set_{new Set{.signals = asio::signal_set{executor}}} {
  for (const int number : numbers) set_->signals.add(number);
}

Signals::~Signals() = default;

Task<int> Signals::next() { co_return co_await set_->signals.async_wait(asio::use_awaitable); }

}  // namespace airlock
