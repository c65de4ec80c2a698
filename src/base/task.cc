#include "base/task.h"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "base/log.h"

namespace airlock {
namespace asio = boost::asio;
namespace {

bool is_cancellation(const std::exception& fault) {
  const auto* error = dynamic_cast<const boost::system::system_error*>(&fault);
  return error != nullptr && error->code() == asio::error::operation_aborted;
}

void log_unless_cancelled(const std::exception_ptr& thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const std::exception& fault) {
    if (!is_cancellation(fault)) log::error("a background task failed: {}", fault.what());
  }
}

}  // namespace

// Asio checks for cancellation whenever a task is awaited, so there is nothing left to do here.
Task<> unwind_if_cancelled() { co_return; }

// A timer that never expires: cancelling it is the wake-up.
struct Notifier::Waiter {
  asio::steady_timer timer;
};

Task<> Notifier::wait() {
  const auto waiter = std::make_shared<Waiter>(
      asio::steady_timer{co_await asio::this_coro::executor, asio::steady_timer::time_point::max()});
  std::erase_if(waiters_, [](const auto& earlier) { return earlier.expired(); });
  waiters_.push_back(waiter);
  co_await waiter->timer.async_wait(asio::as_tuple(asio::use_awaitable));
  co_await unwind_if_cancelled();
}

void Notifier::notify_all() {
  for (const auto& entry : std::exchange(waiters_, {})) {
    if (const auto waiter = entry.lock()) waiter->timer.cancel();
  }
}

Task<Mutex::Lock> Mutex::lock() {
  const auto place = queue_.emplace(queue_.end());
  Lock held{nullptr, [this, place](void*) {
              queue_.erase(place);
              advanced_.notify_all();
            }};
  while (queue_.begin() != place) co_await advanced_.wait();
  co_return held;
}

struct TaskGroup::State {
  Executor executor;
  std::list<std::shared_ptr<asio::cancellation_signal>> running;
  Notifier emptied;
};

TaskGroup::TaskGroup(Executor executor) : state_{std::make_shared<State>(std::move(executor))} {}

TaskGroup::~TaskGroup() { cancel(); }

void TaskGroup::spawn(Task<> task) {
  const auto signal = std::make_shared<asio::cancellation_signal>();
  const auto entry = state_->running.insert(state_->running.end(), signal);
  auto on_end = [state = state_, entry, signal](const std::exception_ptr& thrown) {
    log_unless_cancelled(thrown);
    state->running.erase(entry);
    if (state->running.empty()) state->emptied.notify_all();
  };
  asio::co_spawn(state_->executor, std::move(task), asio::bind_cancellation_slot(signal->slot(), on_end));
}

size_t TaskGroup::size() const { return state_->running.size(); }

void TaskGroup::cancel() {
  for (const auto& signal : std::list{state_->running}) signal->emit(asio::cancellation_type::terminal);
}

Task<> TaskGroup::join() {
  while (!state_->running.empty()) co_await state_->emptied.wait();
}

Task<> TaskGroup::cancel_and_join() {
  cancel();
  co_await join();
}

Task<> race(Task<> first, Task<> second) {
  const Executor executor = co_await asio::this_coro::executor;
  auto both =
      asio::experimental::make_parallel_group(asio::co_spawn(executor, std::move(first), asio::deferred),
                                              asio::co_spawn(executor, std::move(second), asio::deferred));
  const auto [order, from_first, from_second] =
      co_await both.async_wait(asio::experimental::wait_for_one(), asio::use_awaitable);
  log_unless_cancelled(order[0] == 0 ? from_second : from_first);
  if (const auto thrown = order[0] == 0 ? from_first : from_second) std::rethrow_exception(thrown);
}

}  // namespace airlock
