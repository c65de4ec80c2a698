#include "node/startup.h"

#include <fmt/format.h>

#include "agent/client.h"
#include "base/text.h"

namespace airlock::node {
namespace {

constexpr size_t kMostNamedBytes = 200;
constexpr Duration kFirstRetry = 100ms;
constexpr Duration kLongestRetry = 1s;

// One run of a command.
struct Run {
  void keep(std::string_view output) {
    tail += output;
    tail.erase(0, tail.size() - std::min(tail.size(), kMostQuotedBytes));
  }

  std::string last_words() const {
    return trim(tail).empty() ? "" : "; its last output: " + printable(trim(tail));
  }

  std::string tail;
  std::optional<int> status;
};

std::string name_of(std::string_view role, const std::vector<std::string>& argv) {
  const std::string line = fmt::format("{}", fmt::join(argv, " "));
  return fmt::format("the {} command `{}{}`", role, printable(line.substr(0, kMostNamedBytes)),
                     line.size() > kMostNamedBytes ? "..." : "");
}

class StartingGuest {
 public:
  StartingGuest(DialAgent dial, Clock& clock, Startup startup, Node::Output output)
      : dial_{std::move(dial)}, clock_{clock}, startup_{std::move(startup)}, output_{std::move(output)} {}

  Task<Result<>> become_ready() {
    if (startup_.start.empty()) co_return co_await wait_until_ready();
    CO_TRY(agent::ProcessStream service, co_await launch("start", "start", startup_.start));
    co_return co_await first_of(watch(service), wait_until_ready());
  }

  Task<Result<>> give_up_in_time() {
    co_await clock_.sleep(kReadinessLimit);
    if (startup_.ready.empty())
      co_return timed_out("run " + name_of("start", startup_.start), kReadinessLimit);
    co_return fail(
        Code::kTimeout, "{} did not succeed within {} minutes: {}{}", name_of("ready", startup_.ready),
        kReadinessLimit / 1min,
        check_.status ? fmt::format("it last exited with status {}", *check_.status) : "it never ended",
        check_.last_words());
  }

 private:
  Task<Result<agent::ProcessStream>> launch(std::string_view role, std::string id,
                                            std::vector<std::string> argv) {
    CO_TRY(auto stream, co_await dial_());
    agent::Client agent{std::move(stream), clock_};
    auto process = co_await agent.start({.id = std::move(id), .argv = argv});
    if (!process)
      co_return fail(process.error().code, "{} could not be run: {}", name_of(role, argv),
                     process.error().message);
    co_return process;
  }

  static Task<Result<>> follow(agent::ProcessStream& process, Run& run, Node::Output output) {
    while (!run.status) {
      CO_TRY(const agent::ProcessEvent event, co_await process.next());
      if (const auto* const exit = std::get_if<agent::Exit>(&event)) run.status = exit->code;
      if (const auto* const printed = std::get_if<agent::Output>(&event)) {
        run.keep(printed->data);
        if (output) output(printed->data);
      }
    }
    co_return Result<>{};
  }

  // Ends only with a failure. A command that succeeds may have left its service in the background.
  Task<Result<>> watch(agent::ProcessStream& service) {
    Run run;
    CO_TRY(co_await follow(service, run, output_));
    if (run.status == 0) co_await Notifier{}.wait();
    co_return fail(Code::kInvalid, "{} exited with status {}{}", name_of("start", startup_.start),
                   run.status.value_or(0), run.last_words());
  }

  Task<Result<>> wait_until_ready() {
    if (startup_.ready.empty()) {
      if (!startup_.start.empty()) co_await clock_.sleep(kStartGrace);
      co_return Result<>{};
    }
    Duration rest = kFirstRetry;
    for (size_t attempt = 1;; ++attempt) {
      CO_TRY(auto process, co_await launch("ready", fmt::format("ready-{}", attempt), startup_.ready));
      Run run;
      CO_TRY(co_await follow(process, run, {}));
      // A check says the same many times over, and only news is passed on.
      if (output_ && !run.tail.empty() && run.tail != check_.tail) output_(run.tail);
      check_ = std::move(run);
      if (check_.status == 0) co_return Result<>{};
      co_await clock_.sleep(std::exchange(rest, std::min(2 * rest, kLongestRetry)));
    }
  }

  DialAgent dial_;
  Clock& clock_;
  Startup startup_;
  Node::Output output_;
  Run check_;  // The last that ended.
};

}  // namespace

Task<Result<>> run_startup(DialAgent dial, Clock& clock, Startup startup, Node::Output output) {
  StartingGuest guest{std::move(dial), clock, std::move(startup), std::move(output)};
  co_return co_await first_of(guest.become_ready(), guest.give_up_in_time());
}

}  // namespace airlock::node
