#include "session/attachments.h"

#include <utility>

namespace airlock::session {
namespace {

Failure stream_is_over() { return fail(Code::kConflict, "the stream has ended"); }

// An event that arrives just as its reader is cancelled stays in `slot` for the next call.
template <typename Source, typename Item>
Task<Result<>> receive(Source& source, std::optional<Item>& slot) {
  CO_TRY(slot, co_await source.next());
  co_return Result<>{};
}

class ToProcess final : public Attachment {
 public:
  ToProcess(std::shared_ptr<Tether> tether, Agents& agents, agent::ProcessStream stream,
            std::function<void()> on_exit)
      : tether_{std::move(tether)},
        agents_{agents},
        stream_{std::move(stream)},
        on_exit_{std::move(on_exit)} {}

  uint64_t generation() const override { return tether_->sandbox().ref().generation; }

  Task<Result<Event>> next() override {
    if (!std::exchange(announced_, true)) co_return Started{.pid = stream_.pid()};
    if (exited_) co_return stream_is_over();
    if (!arrived_) CO_TRY(co_await tether_->guard(receive(stream_, arrived_)));
    auto event = *std::exchange(arrived_, std::nullopt);
    exited_ = std::holds_alternative<agent::Exit>(event);
    if (exited_) on_exit_();
    co_return std::visit([](auto& held) -> Event { return std::move(held); }, event);
  }

  Task<Result<>> write_input(std::string data) override { return tether_->guard(send(std::move(data))); }
  Task<Result<>> close_input() override { return tether_->guard(send(std::nullopt)); }
  Task<Result<>> resize(PtySize size) override { return tether_->guard(send_size(size)); }

  Task<Result<>> signal(int64_t number) override {
    const Session& session = tether_->session();
    return tether_->guard(agents_.signal(session.tenant, session.sandbox, session.id.text(), number));
  }

 private:
  agent::ById process() const { return {tether_->session().id.text()}; }

  Task<Result<agent::Client>> connect() {
    return agents_.connect(tether_->session().tenant, tether_->session().sandbox);
  }

  // Input has a connection to itself, since it can wait for ever. Without data, ends the input.
  Task<Result<>> send(std::optional<std::string> data) {
    const auto turn = co_await input_turns_.lock();
    if (!input_ || !input_->usable()) {
      input_.reset();
      CO_TRY(input_, co_await connect());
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
  agent::ProcessStream stream_;
  std::optional<agent::ProcessEvent> arrived_;
  std::function<void()> on_exit_;
  bool announced_ = false;
  bool exited_ = false;
  std::optional<agent::Client> input_;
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
  ToWatch(std::shared_ptr<Tether> tether, agent::FileWatch watch, bool resuming)
      : WithoutProcess{std::move(tether), fail(Code::kUnsupported, "a file watch takes no input")},
        watch_{std::move(watch)},
        missed_some_{resuming} {}

  Task<Result<Event>> next() override {
    if (std::exchange(missed_some_, false)) co_return agent::Gap{};
    if (!arrived_) CO_TRY(co_await tether().guard(receive(watch_, arrived_)));
    const auto event = *std::exchange(arrived_, std::nullopt);
    if (event.kind == agent::FileEvent::Kind::kOverflowed) co_return agent::Gap{};
    std::string path = watch_.directory().path;
    if (!event.name.empty() && !path.ends_with('/')) path += '/';
    co_return FileChanged{.seq = ++seq_, .path = path + event.name, .kind = event.kind};
  }

 private:
  agent::FileWatch watch_;
  std::optional<agent::FileEvent> arrived_;
  bool missed_some_;
  uint64_t seq_ = 0;
};

}  // namespace

std::unique_ptr<Attachment> attach_to_process(std::shared_ptr<Tether> tether, Agents& agents,
                                              agent::ProcessStream stream, std::function<void()> on_exit) {
  return std::make_unique<ToProcess>(std::move(tether), agents, std::move(stream), std::move(on_exit));
}

std::unique_ptr<Attachment> attach_to_failed_start(std::shared_ptr<Tether> tether, Error why) {
  return std::make_unique<ToFailedStart>(std::move(tether), std::move(why));
}

std::unique_ptr<Attachment> attach_to_watch(std::shared_ptr<Tether> tether, agent::FileWatch watch,
                                            bool resuming) {
  return std::make_unique<ToWatch>(std::move(tether), std::move(watch), resuming);
}

agent::TerminalSize terminal_size(PtySize size) {
  return {.columns = static_cast<uint16_t>(size.cols), .rows = static_cast<uint16_t>(size.rows)};
}

}  // namespace airlock::session
