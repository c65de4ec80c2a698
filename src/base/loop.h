// The event loop, and the threads that keep blocking work off it.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <type_traits>

#include "base/task.h"

namespace airlock {

class Loop {
 public:
  Loop();
  ~Loop();

  Executor executor() const;

  // Runs the loop on this thread until `task` ends.
  void run(Task<> task);

  template <typename T>
  T run(Task<T> task) {
    std::optional<T> outcome;
    run(store_in(outcome, std::move(task)));
    return *std::move(outcome);
  }

  // Runs what is ready, and returns once everything waits.
  void settle();

 private:
  struct Context;
  std::unique_ptr<Context> context_;
};

class Workers {
 public:
  explicit Workers(size_t threads);
  ~Workers();

  // Calls `job` on a worker. A job is never abandoned, even if the awaiting task is cancelled, so it may
  // refer to that task's variables. With one thread, jobs run in order.
  template <typename Job, typename T = std::invoke_result_t<Job&>>
  Task<T> run(Job job) {
    if constexpr (std::is_void_v<T>) {
      co_await run_erased(std::ref(job));
    } else {
      std::optional<T> outcome;
      co_await run_erased([&] { outcome.emplace(job()); });
      co_return *std::move(outcome);
    }
  }

 private:
  Task<> run_erased(std::function<void()> job);

  struct Pool;
  std::unique_ptr<Pool> pool_;
};

// Catches signals from its construction on, so none is lost before the first wait.
class Signals {
 public:
  Signals(const Executor& executor, std::initializer_list<int> numbers);
  ~Signals();

  Task<int> next();

 private:
  struct Set;
  std::unique_ptr<Set> set_;
};

}  // namespace airlock
