#include "vmm/watched_jail.h"

namespace airlock::vmm {
namespace {

constexpr Duration kLeaseCheck = 1s;

std::string describe(const Result<launcher::Ending>& ending) {
  if (!ending) return ending.error().message;
  if (ending->out_of_memory) return "the VMM was killed for want of memory";
  if (!ending->has_status) return "the guest shut down, its kernel panicked, or its VMM was killed";
  if (ending->signal != 0) return fmt::format("the VMM was killed by signal {}", ending->signal);
  if (ending->exit_code != 0) return fmt::format("the VMM exited with status {}", ending->exit_code);
  return "the guest shut down, or its kernel panicked";
}

}  // namespace

void WatchedJail::kill(std::string reason) {
  if (reason_) return;
  reason_ = std::move(reason);
  links->cut();
  handle.kill();
}

Task<Result<>> WatchedJail::until_ended() {
  while (!ended_) co_await changed_.wait();
  co_return fail(Code::kUnavailable, "{}", *reason_);
}

// Only a request that is already slow looks at the lease, whose lapse is no event.
Task<Result<>> WatchedJail::until_out_of_patience(std::string doing, Duration limit) {
  const auto is_fenced = [this] { return is_fenced_ && is_fenced_(); };
  for (Duration left = limit; left > 0s;) {
    const Duration step = is_fenced_ ? std::min<Duration>(left, kLeaseCheck) : left;
    const bool was_fenced = is_fenced();
    co_await clock_.sleep(step);
    left = was_fenced || is_fenced() ? limit : left - step;
  }
  co_return timed_out(doing, limit);
}

Task<Result<>> WatchedJail::try_asking(std::string doing, Task<Result<>> request, Duration longer) {
  const auto turn = co_await turns_.lock();
  auto answer = co_await first_of(first_of(std::move(request), until_ended()),
                                  until_out_of_patience(std::move(doing), patience_ + longer));
  if (answer) co_return answer;
  if (answer.error().code == Code::kTimeout) kill("the VMM stopped answering: " + answer.error().message);
  // A closed connection means that the VMM is ending by itself, and how it ends will say more.
  if (answer.error().code == Code::kUnavailable) {
    std::ignore = co_await with_deadline(clock_, 2s, "", until_ended());
    kill(answer.error().message);
  }
  co_return reason_ ? co_await until_ended() : answer;
}

Task<Result<>> WatchedJail::ask(std::string doing, Task<Result<>> request) {
  auto answer = co_await try_asking(std::move(doing), std::move(request));
  if (answer) co_return answer;
  kill(answer.error().message);
  co_return co_await until_ended();
}

void WatchedJail::set_frozen(bool frozen) {
  frozen_ = frozen;
  changed_.notify_all();
}

Task<> WatchedJail::drain_console(Shared jail, std::unique_ptr<Stream> stream) {
  co_await jail->console.drain(*stream, jail->clock_);
}

Task<> WatchedJail::await_ending(Shared jail) {
  const auto ending = co_await jail->handle.ending();
  jail->launcher_lost_ = !ending;
  jail->kill(describe(ending));
  co_await race(jail->console.wait_for_end(), jail->clock_.sleep(1s));
  jail->ended_ = true;
  jail->changed_.notify_all();
}

Task<> WatchedJail::watch_guest(Shared jail) { jail->kill((co_await jail->control->watch()).message); }

Task<> WatchedJail::watch_vmm(Shared jail) {
  do {
    co_await jail->clock_.sleep(jail->patience_ / 6);
    while (jail->frozen_) co_await jail->changed_.wait();
  } while (co_await jail->ask("check on the VMM", jail->control->ping()));
}

}  // namespace airlock::vmm
