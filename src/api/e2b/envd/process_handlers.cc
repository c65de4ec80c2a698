// The service process.Process.
#include <algorithm>
#include <csignal>

#include "api/e2b/envd/handlers.h"
#include "api/e2b/envd/replies.h"
#include "api/e2b/envd/requests.h"
#include "api/e2b/wire.h"
#include "model/link_broken.h"

namespace airlock::api::e2b::envd {
namespace {

// Tells the processes that Start made from those of /v1.
constexpr std::string_view kIdPrefix = "envd_";

// A template's start command, as the node names it. E2B starts that through envd, and so lists it too.
constexpr std::string_view kStartCommandId = "start";

// Clients type as soon as they hear that a terminal has started. What reaches a shell before its prompt is
// echoed twice, and Ctrl-C then ends the shell itself; so the news waits for the prompt, for this long at
// most.
constexpr Duration kPromptWait = 2s;

// A guest can break the link at will.
constexpr Duration kPauseBeforeRejoining = 200ms;

// What every command has, unless it sets the same name.
Environment inherited_by(const control::Supervisor& sandbox) {
  Environment variables = identity_of(sandbox.record());
  variables.merge(Environment{sandbox.env()});
  return variables;
}

// Arguments and variables may hold credentials, so neither is ever noted.
void note(Call& call, uint32_t pid, std::string_view what) {
  call.services.journal.note(call.sandbox_id(), log::Level::kInfo, "process",
                             fmt::format("process {} {}", pid, what));
}

Failure has_ended(const agent::ProcessInfo& process) {
  return fail(Code::kNotFound, "process {} has ended", process.pid);
}

// All that the calls on a process need to know of it. They name it by its id, which no other ever has.
struct Target {
  agent::ById id;
  bool has_terminal = false;
};

Task<Result<Target>> find_running(agent::Client& client, JsonView request) {
  CO_TRY(agent::ProcessSelector selector, read_selector(request));
  CO_TRY(const agent::ProcessInfo process, co_await client.get_process(std::move(selector)));
  if (process.exit) co_return has_ended(process);
  co_return Target{.id = {process.spec.id}, .has_terminal = process.spec.terminal.has_value()};
}

// A process's output on its way to one client, which sets its pace.
class Relay {
 public:
  Relay(Call& call, agent::ProcessStream stream, Target process)
      : call_{call},
        stream_{std::move(stream)},
        on_terminal_{process.has_terminal},
        bookmark_{call.services.bookmarks.add(
            call.sandbox, {.process = std::move(process.id.id), .position = stream_.position()})} {}

  Bookmark& bookmark() { return *bookmark_; }

  // Until the process has written something or ended, or `limit` has passed.
  Task<> wait_for_first_event(Duration limit) {
    return race(store_in(first_event_, stream_.next()), call_.services.clock.sleep(limit));
  }

  // Sends the start and all output, and gives the exit. The guest enforces `deadline`, and only a guest that
  // is silent long after it is given up on: what a process wrote in time is not lost to a slow client.
  Task<Result<agent::Exit>> run(std::optional<Time> deadline = std::nullopt) {
    CO_TRY(co_await call_.send(start_event(stream_.pid())));
    while (true) {
      CO_TRY(const agent::ProcessEvent event,
             first_event_ ? *std::exchange(first_event_, std::nullopt) : co_await next(deadline));
      if (const auto* exit = std::get_if<agent::Exit>(&event)) {
        if (!std::exchange(bookmark_->ended, true)) note(call_, stream_.pid(), "ended: " + status_of(*exit));
        co_return *exit;
      }
      const auto* output = std::get_if<agent::Output>(&event);
      CO_TRY(co_await call_.send(output != nullptr ? data_event(output->source, output->data)
                                                   : gap_event(stream_.position() - sent_, on_terminal_)));
      sent_ = stream_.position();
      bookmark_->position = std::max(bookmark_->position, sent_);
    }
  }

 private:
  Task<Result<agent::ProcessEvent>> next(std::optional<Time> deadline) {
    auto waiting = next_on_any_link();
    if (!deadline) return waiting;
    Clock& clock = call_.services.clock;
    const Duration patience = std::max(*deadline - clock.now(), Duration{}) + agent::kStepLimit;
    return with_deadline(clock, patience, "wait for the process to end", std::move(waiting));
  }

  // So that a command's client does not notice an upgrade of its node.
  Task<Result<agent::ProcessEvent>> next_on_any_link() {
    while (true) {
      auto event = co_await call_.wait_for_next(stream_, keepalive_event());
      if (event || !is_link_broken(event.error())) co_return event;
      co_await call_.services.clock.sleep(kPauseBeforeRejoining);
      CO_TRY(agent::Client client, co_await call_.services.agents.reconnect(*call_.sandbox, Use::kCommand));
      CO_TRY(stream_, co_await client.attach(agent::ById{bookmark_->process}, stream_.position()));
    }
  }

  Call& call_;
  agent::ProcessStream stream_;
  uint64_t sent_ = stream_.position();
  std::optional<Result<agent::ProcessEvent>> first_event_;
  bool on_terminal_;
  std::shared_ptr<Bookmark> bookmark_;
};

Task<Result<>> write_input(Call& call, agent::Client& client, const Target& process, JsonView request) {
  const Budget::Share share = call.message.share;
  const auto job = [&] { return read_input(request); };
  CO_TRY(Input input, share ? co_await call.services.workers.run(job) : job());
  call.message = {};
  if (input.for_terminal != process.has_terminal) {
    co_return fail(Code::kConflict, "the input of this process is its {}",
                   process.has_terminal ? "pty" : "stdin");
  }
  auto writing = client.write_input(process.id, std::move(input.data));
  if (!share) co_return co_await std::move(writing);
  co_return co_await with_deadline(call.services.clock, kShareTime,
                                   "wait for the process to read a large input", std::move(writing));
}

// The SDKs run every command in bash, which an image such as Alpine lacks.
Task<Result<agent::ProcessStream>> start_with_any_shell(agent::Client& client, agent::ProcessSpec spec) {
  if (spec.argv.front() != "/bin/bash") co_return co_await client.start(std::move(spec));
  auto in_bash = co_await client.start(spec);
  if (in_bash || detail_of(in_bash.error(), "reason") != "program_not_found" || !client.usable())
    co_return in_bash;
  spec.argv.front() = "/bin/sh";
  auto in_sh = co_await client.start(std::move(spec));
  co_return std::move(in_sh ? in_sh : in_bash);
}

// Each with the variables that its own request gave.
Task<Result<>> send_processes(Call& call, agent::Client& client) {
  CO_TRY(auto processes, co_await client.list_processes());
  std::erase_if(processes, [](const auto& process) {
    return !process.spec.id.starts_with(kIdPrefix) && process.spec.id != kStartCommandId;
  });
  const Environment inherited = inherited_by(*call.sandbox);
  for (agent::ProcessInfo& process : processes) {
    std::erase_if(process.spec.env, [&](const auto& variable) {
      const auto same = inherited.find(variable.first);
      return same != inherited.end() && same->second == variable.second;
    });
  }
  co_return co_await call.reply_with_list("processes", std::move(processes), process_json);
}

}  // namespace

Task<Result<>> start_process(Call& call, agent::Client client) {
  CO_TRY(agent::ProcessSpec spec, read_start(call.message.root()));
  call.message = {};
  spec.id = fmt::format("{}{}", kIdPrefix, Uuid::random().hex());
  spec.user = call.options.user;
  spec.timeout = call.options.timeout;
  spec.env.merge(inherited_by(*call.sandbox));
  const Target process{.id = {spec.id}, .has_terminal = spec.terminal.has_value()};
  const std::string program = spec.argv.front();

  CO_TRY(agent::ProcessStream stream, co_await start_with_any_shell(client, std::move(spec)));
  note(call, stream.pid(), "started: " + program);
  const auto deadline = call.options.timeout.transform(
      [&](Duration limit) -> Time { return call.services.clock.now() + limit; });
  Relay relay{call, std::move(stream), process};
  if (process.has_terminal) co_await relay.wait_for_first_event(kPromptWait);
  CO_TRY(const agent::Exit exit, co_await relay.run(deadline));
  if (exit.status != agent::Exit::Status::kTimedOut) co_return co_await call.send(end_event(exit));
  co_return fail(Code::kTimeout,
                 "the command reached its timeout, and was killed with all that it had started");
}

Task<Result<>> connect_to_process(Call& call, agent::Client client) {
  CO_TRY(agent::ProcessSelector selector, read_selector(call.message.root()));
  CO_TRY(agent::ProcessInfo found, co_await client.get_process(std::move(selector)));
  Target process{.id = {found.spec.id}, .has_terminal = found.spec.terminal.has_value()};
  found.spec = {};  // It may be large, and the stream long.

  const auto bookmark = call.services.bookmarks.find(call.sandbox, process.id.id);
  CO_TRY(auto stream, co_await client.attach(process.id, bookmark ? bookmark->position : agent::kFromNow));
  Relay relay{call, std::move(stream), std::move(process)};
  if (!bookmark && found.exit) relay.bookmark().ended = true;  // Its end is no news.
  CO_TRY(const agent::Exit exit, co_await relay.run());
  co_return co_await call.send(end_event(exit));
}

Task<Result<>> list_processes(Call& call, agent::Client client) {
  co_return co_await call.within_listing_budget(send_processes(call, client));
}

Task<Result<>> resize_terminal(Call& call, agent::Client client) {
  CO_TRY(const auto size, read_terminal(call.message.root()));
  CO_TRY(const Target process, co_await find_running(client, call.message.root()));
  if (size) CO_TRY(co_await client.resize(process.id, *size));
  co_return co_await call.reply(Json::object());
}

Task<Result<>> send_input(Call& call, agent::Client client) {
  CO_TRY(const Target process, co_await find_running(client, call.message.root()));
  CO_TRY(co_await write_input(call, client, process, call.message.root()));
  co_return co_await call.reply(Json::object());
}

// The next frame is not read until the process has taken the last.
Task<Result<>> stream_input(Call& call, agent::Client client) {
  std::optional<Target> process;
  while (true) {
    CO_TRY(const bool more, co_await call.read_frame());
    if (!more) co_return co_await call.send(Json::object());
    if (const JsonView start = call.message.root()["start"]) {
      CO_TRY(process, co_await find_running(client, start));
    } else if (const JsonView data = call.message.root()["data"]) {
      if (!process) co_return fail(Code::kInvalid, "the first message must be start");
      CO_TRY(co_await write_input(call, client, *process, data));
    }
  }
}

Task<Result<>> close_input(Call& call, agent::Client client) {
  CO_TRY(const Target process, co_await find_running(client, call.message.root()));
  CO_TRY(co_await client.close_input(process.id));
  co_return co_await call.reply(Json::object());
}

// A kill takes what the process started, even once the process itself has ended.
Task<Result<>> send_signal(Call& call, agent::Client client) {
  CO_TRY(const int number, read_signal(call.message.root()));
  CO_TRY(agent::ProcessSelector selector, read_selector(call.message.root()));
  CO_TRY(const agent::ProcessInfo process, co_await client.get_process(std::move(selector)));
  const auto scope = number == SIGKILL ? agent::SignalScope::kTree : agent::SignalScope::kProcess;
  CO_TRY(co_await client.signal(agent::ById{process.spec.id}, number, scope));
  if (process.exit) co_return has_ended(process);
  co_return co_await call.reply(Json::object());
}

Task<Result<>> list_variables(Call& call, agent::Client /*client*/) {
  Json variables = Json::object();
  for (const auto& [name, value] : inherited_by(*call.sandbox)) variables.add(name, value);
  return call.reply(std::move(variables));
}

}  // namespace airlock::api::e2b::envd
