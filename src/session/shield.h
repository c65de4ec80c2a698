// Work that must not be left half done because its caller went away.
#pragma once

#include <memory>
#include <optional>

#include "base/defer.h"
#include "base/task.h"

namespace airlock::session {

template <typename T>
struct Shielded {
  static Task<> run(std::shared_ptr<Shielded> self, Task<Result<T>> task) {
    const Defer announce{[&] {
      if (!self->outcome) self->outcome = fail(Code::kUnavailable, "the server gave up the work");
      self->ended.notify_all();
    }};
    self->outcome.emplace(co_await std::move(task));
  }

  std::optional<Result<T>> outcome;
  Notifier ended;
};

// Awaits `task`, which runs in `group` and so goes on if the caller is cancelled. It must own its arguments.
template <typename T>
Task<Result<T>> shield(TaskGroup& group, Task<Result<T>> task) {
  const auto shared = std::make_shared<Shielded<T>>();
  group.spawn(Shielded<T>::run(shared, std::move(task)));
  while (!shared->outcome) co_await shared->ended.wait();
  co_return *std::move(shared->outcome);
}

}  // namespace airlock::session
