// Coroutines, and the few ways in which they wait for each other.
//
// All tasks run on one thread, so they need no locks between two co_awaits. A task is lazy: nothing happens
// until it is awaited or spawned. Cancelling a task makes the co_await that it is waiting in, and each later
// one, throw; only destructors run, so clean-up lives there.
//
// This is the only Asio header that most files need.
#pragma once

#include <boost/asio/awaitable.hpp>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <variant>

#include "base/result.h"

namespace airlock {

template <typename T = void>
using Task = boost::asio::awaitable<T>;
using Executor = boost::asio::any_io_executor;

// Wakes the tasks that are waiting now. Use as: while (!condition) co_await changed.wait();
class Notifier {
 public:
  Notifier() = default;
  Notifier(const Notifier&) = delete;
  Notifier& operator=(const Notifier&) = delete;

  Task<> wait();
  void notify_all();

 private:
  struct Waiter;
  std::list<std::weak_ptr<Waiter>> waiters_;
};

// Lets one task at a time through a section that spans co_awaits, in the order of arrival.
class Mutex {
 public:
  using Lock = std::shared_ptr<void>;  // Unlocks when dropped.

  Task<Lock> lock();

 private:
  std::list<std::monostate> queue_;  // One place for each task; the first holds the lock.
  Notifier advanced_;
};

// Owns background tasks. Join it before destroying anything that they use.
class TaskGroup {
 public:
  explicit TaskGroup(Executor executor);
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  ~TaskGroup();  // Cancels what is left, without waiting.

  // The task runs at once, up to its first wait. An exception that escapes it is logged.
  void spawn(Task<> task);
  size_t size() const;
  void cancel();
  Task<> join();
  Task<> cancel_and_join();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Runs both until one ends, then cancels the other and waits for it. Neither outlives the call, even when
// the caller is cancelled, so both may refer to the caller's variables.
Task<> race(Task<> first, Task<> second);

// Awaits `task` and keeps what it gives; the way to get a value out of a race.
template <typename T>
Task<> store_in(std::optional<T>& slot, Task<T> task) {
  slot.emplace(co_await std::move(task));
}

// The outcome of whichever task ends first.
template <typename T>
Task<T> first_of(Task<T> first, Task<T> second) {
  std::optional<T> from_first;
  std::optional<T> from_second;
  co_await race(store_in(from_first, std::move(first)), store_in(from_second, std::move(second)));
  co_return from_first ? *std::move(from_first) : *std::move(from_second);
}

// Throws if this task has been cancelled. For code that calls Asio itself and takes errors as values.
Task<> unwind_if_cancelled();

}  // namespace airlock
