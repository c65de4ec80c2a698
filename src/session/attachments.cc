#include "session/attachments.h"

#include <utility>

#include "session/follower.h"

namespace airlock::session {
namespace {

Failure stream_is_over() { return fail(Code::kConflict, "the stream has ended"); }

class ToProcess final : public Attachment {
 public:
  ToProcess(std::shared_ptr<Tether> tether, Agents& agents, Epoch since, agent::ProcessStream stream,
            std::function<void()> on_exit)
      : tether_{std::move(tether)},
        agents_{agents},
        position_{stream.position()},
        timeline_{since.timeline},
        coming_{Started{.pid = stream.pid()}},
        output_{
            *tether_, agents, since, std::move(stream),
            [this](agent::Client& client) { return join_process(client, tether_->session().id, position_); }},
        on_exit_{std::move(on_exit)} {}

  uint64_t generation() const override { return output_.since().generation; }

  Task<Result<Event>> next() override {
    if (coming_) co_return *std::exchange(coming_, std::nullopt);
    if (exited_) co_return stream_is_over();
    CO_TRY(auto news, co_await output_.next());
    if (const auto* lost = std::get_if<Reconnecting>(&news)) co_return *lost;
    position_ = output_.source().position();
    if (const auto* back = std::get_if<Reconnected>(&news)) {
      const uint64_t timeline = output_.since().timeline;
      if (std::exchange(timeline_, timeline) != timeline) coming_ = Rewound{position_};
      co_return *back;
    }
    auto& event = std::get<agent::ProcessEvent>(news);
    exited_ = std::holds_alternative<agent::Exit>(event);
    if (exited_) on_exit_();
    co_return std::visit([](auto& held) -> Event { return std::move(held); }, event);
  }

  Task<Result<>> write_input(std::string data) override { return guard(send(std::move(data))); }
  Task<Result<>> close_input() override { return guard(send(std::nullopt)); }
  Task<Result<>> resize(PtySize size) override { return guard(send_size(size)); }

  Task<Result<>> signal(int64_t number) override {
    const Session& session = tether_->session();
    return guard(agents_.signal(session.tenant, session.sandbox, session.id.text(), number));
  }

 private:
  agent::ById process() const { return {tether_->session().id.text()}; }

  Task<Result<>> guard(Task<Result<>> call) { return tether_->guard(tether_->epoch(), std::move(call)); }

  Task<Result<agent::Client>> connect() {
    return agents_.connect(tether_->session().tenant, tether_->session().sandbox, Use::kCommand);
  }

  // Input has a connection to itself, since it can wait for ever. Without data, ends the input.
  Task<Result<>> send(std::optional<std::string> data) {
    const auto turn = co_await input_turns_.lock();
    if (!input_ || !input_->usable() || !tether_->is_current(input_since_)) {
      input_.reset();
      CO_TRY(input_, co_await connect());
      input_since_ = tether_->epoch();
    }
    if (data) co_return co_await input_->write_input(process(), *std::move(data));
    co_return co_await input_->close_input(process());
  }

  // In turns, so that the last size asked for is the one that stays.
  Task<Result<>> send_size(PtySize size) {
    CO_TRY(validate(size, "size"));
    const auto turn = co_await resize_turns_.lock();
    CO_TRY(auto client, co_await connect());
    co_return co_await client.resize(process(), terminal_size(size));
  }

  std::shared_ptr<Tether> tether_;
  Agents& agents_;
  uint64_t position_;
  uint64_t timeline_;
  std::optional<Event> coming_;  // Before any more output.
  Follower<agent::ProcessStream, agent::ProcessEvent> output_;
  std::function<void()> on_exit_;
  bool exited_ = false;
  std::optional<agent::Client> input_;
  Epoch input_since_;
  Mutex input_turns_;
  Mutex resize_turns_;
};

// Has no process, and so refuses what is meant for one.
class WithoutProcess : public Attachment {
 public:
  WithoutProcess(std::shared_ptr<Tether> tether, Failure refusal)
      : tether_{std::move(tether)}, refusal_{std::move(refusal)} {}

  uint64_t generation() const override { return tether_->sandbox().ref().generation; }
  Task<Result<>> write_input(std::string) override { co_return refusal_; }
  Task<Result<>> close_input() override { co_return refusal_; }
  Task<Result<>> resize(PtySize) override { co_return refusal_; }
  Task<Result<>> signal(int64_t) override { co_return refusal_; }

 protected:
  Tether& tether() { return *tether_; }

 private:
  std::shared_ptr<Tether> tether_;
  Failure refusal_;
};

class ToFailedStart final : public WithoutProcess {
 public:
  ToFailedStart(std::shared_ptr<Tether> tether, Error why)
      : WithoutProcess{std::move(tether), fail(Code::kConflict, "the process did not start")},
        why_{std::move(why)} {}

  Task<Result<Event>> next() override {
    if (!why_) co_return stream_is_over();
    co_return NotStarted{*std::exchange(why_, std::nullopt)};
  }

 private:
  std::optional<Error> why_;
};

class ToWatch final : public WithoutProcess {
 public:
  ToWatch(std::shared_ptr<Tether> owner, Agents& agents, Epoch since, WatchSpec spec, agent::FileWatch watch,
          bool resuming)
      : WithoutProcess{std::move(owner), fail(Code::kUnsupported, "a file watch takes no input")},
        spec_{std::move(spec)},
        events_{tether(), agents, since, std::move(watch),
                [this](agent::Client& client) { return start_watch(client, spec_); }},
        missed_some_{resuming} {}

  Task<Result<Event>> next() override {
    if (std::exchange(missed_some_, false)) co_return agent::Gap{};
    CO_TRY(const auto news, co_await events_.next());
    if (const auto* lost = std::get_if<Reconnecting>(&news)) co_return *lost;
    missed_some_ = std::holds_alternative<Reconnected>(news);
    if (missed_some_) co_return std::get<Reconnected>(news);
    const auto& event = std::get<agent::FileEvent>(news);
    if (event.kind == agent::FileEvent::Kind::kOverflowed) co_return agent::Gap{};
    std::string path = events_.source().directory().path;
    if (!event.name.empty() && !path.ends_with('/')) path += '/';
    co_return FileChanged{.seq = ++seq_, .path = path + event.name, .kind = event.kind};
  }

 private:
  WatchSpec spec_;
  Follower<agent::FileWatch, agent::FileEvent> events_;
  bool missed_some_;
  uint64_t seq_ = 0;
};

}  // namespace

std::unique_ptr<Attachment> attach_to_process(std::shared_ptr<Tether> tether, Agents& agents, Epoch since,
                                              agent::ProcessStream stream, std::function<void()> on_exit) {
  return std::make_unique<ToProcess>(std::move(tether), agents, since, std::move(stream), std::move(on_exit));
}

std::unique_ptr<Attachment> attach_to_failed_start(std::shared_ptr<Tether> tether, Error why) {
  return std::make_unique<ToFailedStart>(std::move(tether), std::move(why));
}

std::unique_ptr<Attachment> attach_to_watch(std::shared_ptr<Tether> tether, Agents& agents, Epoch since,
                                            WatchSpec spec, agent::FileWatch watch, bool resuming) {
  return std::make_unique<ToWatch>(std::move(tether), agents, since, std::move(spec), std::move(watch),
                                   resuming);
}

// A process has its session's id, which no other ever has: not even one with its pid, after a start.
Task<Result<agent::ProcessStream>> join_process(agent::Client& client, SessionId id, uint64_t position) {
  auto stream = co_await client.attach(agent::ById{id.text()}, position);
  if (stream || stream.error().code != Code::kNotFound) co_return stream;
  co_return fail(
      Code::kNotFound,
      "the process of session {} no longer exists: it ended long ago, or its sandbox has since been "
      "started from its disk or rolled back",
      id.text());
}

Task<Result<agent::FileWatch>> start_watch(agent::Client& client, const WatchSpec& spec) {
  return client.watch({.path = spec.path, .user = spec.user.value_or("")}, spec.recursive);
}

agent::TerminalSize terminal_size(PtySize size) {
  return {.columns = static_cast<uint16_t>(size.cols), .rows = static_cast<uint16_t>(size.rows)};
}

}  // namespace airlock::session
